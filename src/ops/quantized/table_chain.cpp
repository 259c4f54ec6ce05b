#include "ops/quantized/table_chain.h"

#include <deque>

#include "ops/core/load.h"
#include "ops/core/rewrite.h"

namespace quant8::inline ops {
namespace {

constexpr size_t kMostNodes = 32;

bool extends(const TableChain& chain, const Node& node) {
  const OpRow& row = row_of(node);
  if (row.layout != any_layout || row.is_random || node.outputs.size() != 1 || chain.has(&node))
    return false;
  return std::ranges::all_of(node.inputs, [&](const Port& port) {
    const Value* input = port.value;
    return input == nullptr || input == chain.source || chain.has(input->producer) ||
           (input->constant && input->constant->size() == 1);
  });
}

bool has_one_result(const TableChain& chain) {
  return std::all_of(chain.nodes.begin(), chain.nodes.end() - 1,
                     [&](const Node* node) { return chain.owns(*node->output()); });
}

}  // namespace

bool TableChain::owns(const Value& value) const {
  return value.output_uses == 0 &&
         std::ranges::all_of(value.readers, [&](const Node* node) { return has(node); });
}

std::vector<Tensor> TableChain::results_at(const Tensor& points) const {
  std::vector<Tensor> results;
  const auto tensor_for = [&](const Value& value) {
    if (&value == source) return points;
    if (!has(value.producer)) return value.constant->reshaped({});
    return results[static_cast<size_t>(std::ranges::find(nodes, value.producer) - nodes.begin())];
  };
  for (const Node* node : nodes) {
    std::deque<Value> stand_ins;
    Node copy = *node;
    for (Port& port : copy.inputs) {
      if (port.value == nullptr) continue;
      const Tensor tensor = tensor_for(*port.value);
      port.value = &stand_ins.emplace_back(
          Value{.dtype = tensor.dtype, .shape = tensor.shape, .constant = tensor});
    }
    copy.outputs[0].value =
        &stand_ins.emplace_back(Value{.dtype = node->output()->dtype, .shape = points.shape});
    results.push_back(in_node(*node, [&] { return evaluate(copy)[0]; }));
  }
  return results;
}

std::vector<TableChain> find_table_chains(const Graph& graph, const TableRules& rules) {
  std::vector<TableChain> chains;
  std::vector<bool> is_taken(graph.values().size());  // by a node's output
  const auto grow_from = [&](Value& source) {
    if (!rules.may_start(source)) return;
    TableChain chain = {&source};
    for (size_t i = 0; i <= chain.nodes.size(); ++i) {
      for (Node* reader : (i == 0 ? source : *chain.nodes[i - 1]->output()).readers) {
        if (chain.nodes.size() < kMostNodes && extends(chain, *reader) &&
            !is_taken[reader->output()->id] && rules.may_join(source, *reader))
          chain.nodes.push_back(reader);
      }
    }
    while (rules.has_one_result && !chain.nodes.empty() && !has_one_result(chain))
      chain.nodes.pop_back();
    for (const Node* node : chain.nodes) is_taken[node->output()->id] = true;
    if (!chain.nodes.empty()) chains.push_back(std::move(chain));
  };
  for (const ValueInfo& input : graph.inputs) grow_from(*input.value);
  for (const Node& node : graph.nodes()) {
    for (const Port& port : node.outputs) {
      if (port.value != nullptr) grow_from(*port.value);
    }
  }
  return chains;
}

}  // namespace quant8::inline ops
