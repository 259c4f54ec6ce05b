#include "ops/load.h"
#include "ops/quantize.h"
#include "passes/passes.h"

namespace quant8 {
namespace {

bool can_fold(const Node& node) {
  const OpRow& row = row_of(node);
  const Value& first = *node.input(0);
  if (row.reads_only_shape) return first.shape && is_known(*first.shape);
  if (row.is_random) return false;
  if (row.needs_channels_last && !node.channels_last) return false;
  if (is_dequantize_linear(node) || (node.inputs[0].qtype && !node.outputs[0].qtype)) return false;
  int64_t growth = 0;
  for (const Port& port : node.inputs) {
    if (port.value == nullptr) continue;
    if (!port.value->constant || port.value->is_pinned) return false;
    growth -= static_cast<int64_t>(port.value->constant->byte_size());
  }
  for (const Port& port : node.outputs) {
    const std::optional<Shape>& shape = port.value->shape;
    if (!shape || !is_known(*shape)) return false;
    growth += element_count(*shape) * static_cast<int64_t>(size_of(port.value->dtype));
  }
  return growth <= kMaxFoldedGrowthBytes;
}

void fold(Graph& graph, Node& node) {
  std::vector<Tensor> results = evaluate(node);
  for (size_t i = 0; i < results.size(); ++i) node.output(i)->constant = std::move(results[i]);
  const std::vector<Port> inputs = node.inputs;
  graph.remove(node);
  for (const Port& port : inputs) {
    if (port.value != nullptr && !port.value->is_used()) port.value->constant.reset();
  }
}

}  // namespace

void fold_constants(Graph& graph) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    in_node(node, [&] {
      // A constant found earlier, such as a Reshape's target, may settle this node's shapes.
      infer_node(node);
      if (can_fold(node)) fold(graph, node);
    });
  }
  graph.remove_unused();
}

}  // namespace quant8
