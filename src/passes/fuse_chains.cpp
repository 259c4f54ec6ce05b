// Element-wise nodes on large tensors wait for memory, so those that feed only each other take
// turns on a piece at a time.

#include "graph/bodies.h"
#include "ops/core/load.h"
#include "ops/core/rewrite.h"
#include "ops/math/chain.h"
#include "passes/passes.h"
#include "passes/patterns.h"

namespace quant8::inline passes {
namespace {

// Smaller tensors stay in the cache anyway.
constexpr int64_t kLeastElements = 8192;

Unary clip_to(const Clamp& clamp) {
  return {Unary::Kind::kClip, static_cast<float>(clamp.lowest), static_cast<float>(clamp.highest)};
}

std::optional<ChainLink> link_of(const Node& node) {
  const OpRow& row = row_of(node);
  const auto is_float = [](const Port& port) {
    return port.value == nullptr || port.value->dtype == DType::kFloat32;
  };
  if (row.layout != any_layout || !std::ranges::all_of(node.inputs, is_float) ||
      !std::ranges::all_of(node.outputs, is_float))
    return std::nullopt;
  if (row.as_clamp != nullptr) {
    const std::optional<Clamp> clamp = row.as_clamp(node);
    return clamp ? std::optional(ChainLink{.function = clip_to(*clamp)}) : std::nullopt;
  }
  const std::unique_ptr<Op> op = parse_node(node);
  const ElementwiseOp* elementwise = op->as_elementwise();
  if (elementwise == nullptr) return std::nullopt;
  ChainLink link = elementwise->link();
  if (node.epilogue.clamp != Clamp{}) link.function = clip_to(node.epilogue.clamp);
  return link;
}

// The nodes that nothing but `last` depends on, and `last`, in an order they can run in.
std::vector<Node*> chain_to(Node& last) {
  std::vector<Node*> nodes = {&last};
  const auto is_member = [&](const Node* node) { return std::ranges::count(nodes, node) > 0; };
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Port& port : nodes[i]->inputs) {
      Node* producer = port.value != nullptr ? port.value->producer : nullptr;
      if (producer != nullptr && nodes.size() < kMostChainLinks && !is_member(producer) &&
          port.value->output_uses == 0 && std::ranges::all_of(port.value->readers, is_member) &&
          link_of(*producer))
        nodes.push_back(producer);
    }
  }
  std::ranges::reverse(nodes);
  return nodes;
}

void fuse_chain(Graph& graph, Node& last) {
  const std::optional<Shape>& shape = last.output()->shape;
  if ((shape && is_known(*shape) && element_count(*shape) < kLeastElements) || !link_of(last))
    return;
  const std::vector<Node*> nodes = chain_to(last);
  if (nodes.size() < 2) return;

  // The inputs, and then the results.
  std::vector<Value*> values;
  const auto position = [&](const Value* value) {
    return static_cast<size_t>(std::ranges::find(values, value) - values.begin());
  };
  std::array<ChainLink, kMostChainLinks> links;
  const auto operand = [&](size_t i, size_t side) {
    return nodes[i]->input(links[i].arithmetic ? side : 0);
  };
  std::vector<Port> inputs;
  for (size_t i = 0; i < nodes.size(); ++i) {
    links[i] = *link_of(*nodes[i]);
    values.push_back(nodes[i]->output());
    for (Value* value : {operand(i, 0), operand(i, 1)}) {
      if (position(value) < values.size()) continue;
      values.insert(values.begin() + std::ssize(inputs), value);
      inputs.push_back({value});
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i)
    links[i].operands = {position(operand(i, 0)), position(operand(i, 1))};

  last.attributes = {};
  set_chain_links(last.attributes, {links.data(), nodes.size()});
  last.epilogue = {};
  rewrite(graph, last, kElementwiseChain, inputs, nodes);
  for (size_t i = nodes.size() - 1; i-- > 0;) graph.remove(*nodes[i]);
}

}  // namespace

void fuse_chains(Graph& graph) {
  for_each_body(graph, fuse_chains);
  // From the end, so that each chain is found from its last node.
  for (auto node = graph.nodes().end(); node != graph.nodes().begin();) fuse_chain(graph, *--node);
  graph.remove_unused();
}

}  // namespace quant8::inline passes
