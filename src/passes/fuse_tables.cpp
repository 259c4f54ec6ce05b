// An 8-bit tensor has 256 values, so any chain of element-wise nodes on it is one table. The table
// is made by running those very nodes, and so gives the same bits as they would.

#include <numeric>

#include "ops/quantized/lookup.h"
#include "ops/quantized/table_chain.h"
#include "passes/passes.h"
#include "passes/patterns.h"

namespace quant8::inline passes {
namespace {

bool may_join(const Value& source, const Node& node) {
  const auto is_per_axis = [](const Port& port) { return port.qtype && port.qtype->axis; };
  const Port& output = node.outputs[0];
  // Integer arithmetic can fail on a code that no run has.
  const bool writes_reals = output.qtype || output.value->dtype == DType::kFloat32;
  if (!writes_reals || is_per_axis(output) || !node.float_reason.empty()) return false;
  return std::ranges::none_of(node.inputs, [&](const Port& port) {
    if (port.value == nullptr) return false;
    const bool adds_axes =
        port.value->constant && port.value->shape->size() > source.shape.value_or(Shape{}).size();
    return is_per_axis(port) || adds_axes || (port.value == &source && !port.qtype);
  });
}

// The nodes that lead to each of the chain's, with it as the last.
std::vector<std::vector<Node*>> parts_of(const TableChain& chain) {
  std::vector<std::vector<Node*>> all;
  for (Node* node : chain.nodes) {
    std::vector<Node*> parts;
    for (const Port& port : node->inputs) {
      if (port.value == nullptr || !chain.has(port.value->producer)) continue;
      const auto place = std::ranges::find(chain.nodes, port.value->producer) - chain.nodes.begin();
      for (Node* part : all[static_cast<size_t>(place)]) {
        if (std::ranges::count(parts, part) == 0) parts.push_back(part);
      }
    }
    parts.push_back(node);
    all.push_back(std::move(parts));
  }
  return all;
}

// Each node becomes a table of the source, so those in the middle lose their readers.
void tabulate(Graph& graph, const TableChain& chain) {
  const Tensor codes = Tensor::allocate(chain.source->dtype, {256});
  auto* bytes = reinterpret_cast<uint8_t*>(codes.data);
  std::iota(bytes, bytes + codes.size(), 0);
  const std::vector<Tensor> tables = chain.results_at(codes);
  const std::vector<std::vector<Node*>> parts = parts_of(chain);
  const Port source = *std::ranges::find(chain.nodes[0]->inputs, chain.source, &Port::value);
  for (size_t i = 0; i < chain.nodes.size(); ++i) {
    Node& node = *chain.nodes[i];
    if (parts[i].size() == 1 && node.fused_names.empty()) continue;
    Value* table = graph.add_constant(node.output()->name + "_table", tables[i]);
    node.attributes = {};
    node.epilogue = {};
    rewrite(graph, node, kLookUp, {source, {table}}, parts[i]);
  }
}

}  // namespace

void fuse_tables(Graph& graph) {
  const TableRules rules = {[](const Value& source) { return is_8_bit(source.dtype); }, may_join};
  for (const TableChain& chain : find_table_chains(graph, rules)) tabulate(graph, chain);
  graph.remove_unused();
}

}  // namespace quant8::inline passes
