#pragma once

// Element-wise nodes that together are a function of one tensor, such as x * sigmoid(x). On 8-bit
// codes the runtime makes them one table, and the quantizer counts on that and rounds nothing
// inside.

#include "graph/graph.h"

namespace quant8::inline ops {

struct TableChain {
  Value* source = nullptr;
  std::vector<Node*> nodes;  // each reads only the source, those before it, and scalar constants

  bool has(const Node* node) const { return std::ranges::find(nodes, node) != nodes.end(); }
  // Whether nothing else sees the value.
  bool owns(const Value& value) const;

  // What each node gives where the source is `points`, a list. It runs those very nodes.
  std::vector<Tensor> results_at(const Tensor& points) const;
};

struct TableRules {
  std::function<bool(const Value& source)> may_start;
  std::function<bool(const Value& source, const Node& node)> may_join;
  bool has_one_result = false;  // whether only the last node's output may be read elsewhere
};

// The longest chains, in graph order. No node is in two.
std::vector<TableChain> find_table_chains(const Graph& graph, const TableRules& rules);

}  // namespace quant8::inline ops
