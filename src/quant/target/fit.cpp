#include "quant/target/fit.h"

#include <cmath>

#include "graph/bodies.h"
#include "ops/core/expansion.h"
#include "ops/quantized/quantize.h"
#include "quant/target/onnxruntime.h"
#include "quant/target/opsets.h"
#include "quant/target/violations.h"

namespace quant8::inline quant {
namespace {

// A visit may replace the node, and add others around it, which aren't visited.
void for_each_node(Graph& graph, const std::function<void(Graph&, Node&)>& visit) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  for (Node* node : nodes) {
    for (Graph* body : bodies_of(*node)) for_each_node(*body, visit);
    in_node(NodeName(*node), [&] { visit(graph, *node); });
  }
}

void remove_all_unused(Graph& graph) {
  graph.remove_unused();
  for (const Node& node : graph.nodes()) {
    for (Graph* body : bodies_of(node)) remove_all_unused(*body);
  }
}

// Without float, a normalization's parameters are int32 codes, as a bias is.
void quantize_parameters(Graph& graph, Node& node) {
  if (!node.op.ends_with("Normalization")) return;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Tensor* reals = node.constant_input(i);
    if (reals == nullptr || reals->dtype != DType::kFloat32) continue;
    float largest = 0x1p-60F;
    for (const float x : reals->values<const float>()) largest = std::max(largest, std::abs(x));
    const float scale = largest * 0x1p-30F;
    const Tensor codes = Tensor::allocate(DType::kInt32, reals->shape);
    std::ranges::transform(reals->values<const float>(), codes.values<int32_t>().begin(),
                           [&](float x) { return static_cast<int32_t>(std::lrint(x / scale)); });
    const std::string& name = node.input(i)->name;
    const Port real = {graph.add_value(name + "_float", DType::kFloat32, reals->shape)};
    graph.add_node(&node, kDequantizeLinear,
                   {{graph.add_constant(name + kCodesSuffix, codes)},
                    {graph.add_constant(name + "_scale", Tensor::scalar(scale))}},
                   {real});
    graph.set_input(node, i, real);
  }
}

// Loading names the optional outputs that a file leaves out, and a consumer may refuse to make
// them.
void drop_unread_outputs(Graph& graph, Node& node) {
  if (row_of(node).expand == nullptr) return;
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    const Value* output = node.output(i);
    if (output != nullptr && !output->is_used() && output->name.starts_with("unused"))
      graph.set_output(node, i, {});
  }
  while (node.outputs.back().value == nullptr) node.outputs.pop_back();
}

}  // namespace

void expand_operators(Graph& graph, const TargetOptions& target) {
  const int64_t opset = target.opset.value_or(std::numeric_limits<int64_t>::max());
  for_each_node(graph, [&](Graph& owner, Node& node) {
    const OpRow& row = row_of(node);
    const bool is_refused = (is_contrib(node) && !target.backend.allows_contrib) ||
                            !target.allows_float() || opset < first_opset_of(node);
    if (row.expand != nullptr && is_refused) row.expand(owner, node);
  });
  if (target.opset)
    for_each_node(graph, [&](Graph& owner, Node& node) { expand_for_opset(owner, node, opset); });
}

int64_t least_opset(Graph& graph) {
  int64_t opset = kInternalOpset;
  for_each_node(graph, [&](Graph&, Node& node) { opset = std::max(opset, first_opset_of(node)); });
  return opset;
}

void fit_to_target(Graph& graph, const TargetOptions& target) {
  expand_operators(graph, target);

  for_each_node(graph, [&](Graph& owner, Node& node) { avoid_later_opsets(owner, node); });
  for_each_node(graph, [&](Graph& owner, Node& node) {
    if (node.float_reason == kBlockedWeights) node.float_reason.clear();
    if (!target.allows_float()) quantize_parameters(owner, node);
    suit_onnxruntime(owner, node, target, &owner != &graph);
  });
  remove_all_unused(graph);
  const int64_t opset = target.opset.value_or(least_opset(graph));
  for (const Violation& violation : find_violations(graph, target.backend))
    unsupported(violation.message, ". ", violation.remedy);
  for_each_node(graph, [&](Graph& owner, Node& node) {
    drop_unread_outputs(owner, node);
    write_for_opset(owner, node, opset);
  });
  graph.opset = opset;
}

}  // namespace quant8::inline quant
