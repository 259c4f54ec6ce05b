#include "api/inspect.h"

#include <set>

#include "onnx/onnx.h"
#include "onnx/outline.h"
#include "ops/core/load.h"
#include "ops/quantized/quantize.h"
#include "passes/passes.h"
#include "quant/resolve/inherit.h"

namespace quant8::api {
namespace {

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.value != nullptr ? port.value->name : "");
  return names;
}

void add_blocked_qtype(const Node& node, std::map<std::string, QType>& qtypes) {
  if (!is_dequantize_linear(node)) return;
  AttributeReader attributes(node.attributes);
  const auto block_size = static_cast<size_t>(attributes.integer("block_size", 0));
  const Tensor* codes = node.constant_input(0);
  const Tensor* scales = node.constant_input(1);
  const Tensor* zero_points = node.constant_input(2);
  if (block_size == 0 || codes == nullptr || scales == nullptr || codes->shape.empty()) return;
  QType& qtype = qtypes[node.input(0)->name] = {
      codes->dtype,
      {},
      {},
      normalize_axis(attributes.integer("axis", 1), codes->shape.size()),
      block_size,
      0,
      node.input(0)->storage_type};
  for (size_t i = 0; i < scales->size(); ++i) {
    qtype.scales.push_back(static_cast<float>(scales->number(i)));
    const bool has_own = zero_points != nullptr && i < zero_points->size();
    qtype.zero_points.push_back(has_own ? static_cast<int32_t>(zero_points->integer(i)) : 0);
  }
  qtypes.erase(node.output()->name);
}

std::map<std::string, QType> find_qtypes(std::string_view model) {
  Graph graph = load(model);
  fold_constants(graph);
  const Inheritance inheritance = strip_quantization(graph);
  std::map<std::string, QType> qtypes;
  for (const Value& value : graph.values()) {
    const auto found = inheritance.tensors.find(value.id);
    if (!value.is_used() || value.dtype != DType::kFloat32) continue;
    qtypes.emplace(value.name, found != inheritance.tensors.end() ? found->second.qtype : QType{});
  }
  for (const Node& node : graph.nodes()) add_blocked_qtype(node, qtypes);
  return qtypes;
}

bool is_conversion(const Node& node) {
  return row_of(node).is_internal && row_of(node).handles_qtypes;
}

// Empty if the node is in float only because the node before it is.
std::string float_reason(const Node& node) {
  if (!node.float_reason.empty()) return text(describe(node), ": ", node.float_reason);
  if (row_of(node).role_for(node) == Role::kFloatOnly)
    return text(describe(node), " has no integer kernel");
  const Value* culprit = nullptr;
  for (const Value* input : data_inputs(node)) {
    const Node* producer = input->producer;
    if (input->dtype != DType::kFloat32 || (producer != nullptr && is_conversion(*producer)))
      continue;
    if (producer != nullptr && producer->region == node.region) return {};
    if (culprit == nullptr) culprit = input;
  }
  if (culprit == nullptr)
    return text(describe(node), " has no integer kernel for the qtypes of its inputs");
  return text(describe(node), " reads ", quote(culprit->original().name), ", which is float32");
}

// The tensor as it was computed, before any conversion.
const Value& unconverted(const Value* value) {
  while (value->producer != nullptr && is_conversion(*value->producer))
    value = value->producer->input(0);
  return *value;
}

std::vector<RegionInfo> find_regions(Graph& graph) {
  std::vector<RegionInfo> regions;
  for (const Precision precision : lower(graph))
    regions.push_back({.is_quantized = precision == Precision::kQuantized});
  std::set<std::pair<const void*, std::string>> listed_names;
  const auto add = [&](std::vector<std::string>& list, const std::string& name) {
    if (!name.empty() && listed_names.emplace(&list, name).second) list.push_back(name);
  };
  for (const Node& node : graph.nodes()) {
    if (is_conversion(node)) continue;
    RegionInfo& region = regions[node.region];
    add(region.nodes, node.name);
    for (const std::string& name : node.fused_names) add(region.nodes, name);
    if (precision_of(node) == Precision::kFloat) add(region.reasons, float_reason(node));
    for (const Port& port : node.inputs) {
      if (port.value == nullptr || unconverted(port.value).constant) continue;
      const Node* maker = unconverted(port.value).producer;
      if (maker != nullptr && maker->region == node.region) continue;
      add(region.inputs, port.value->original().name);
      if (maker != nullptr) add(regions[maker->region].outputs, port.value->original().name);
    }
  }
  for (const ValueInfo& output : graph.outputs()) {
    if (const Node* maker = unconverted(output.value).producer)
      add(regions[maker->region].outputs, output.name);
  }
  return regions;
}

Inspection list_contents(Graph& graph) {
  Inspection result = {.opset = graph.opset,
                       .metadata = {graph.metadata.begin(), graph.metadata.end()}};
  for (const Node& node : graph.nodes())
    result.nodes.push_back({node.name, node.op, names_of(node.inputs), names_of(node.outputs)});
  for (const Value& value : graph.values()) result.tensors.push_back(value.name);
  graph.remove_unused();
  result.unsupported = unsupported_operators(graph);
  return result;
}

// For a graph that can't be loaded, whose tensors therefore aren't inferred.
void describe_unloaded(Graph& graph, const std::optional<Backend>& backend, Inspection& result) {
  for (const ValueInfo& output : graph.outputs())
    output.value->dtype = output.dtype.value_or(output.value->dtype);
  result.inputs = describe_values(graph.inputs);
  result.outputs = describe_values(graph.outputs());
  if (backend) result.violations = find_violations(graph, *backend);
}

Inspection inspect_whole(std::string_view model, const std::optional<Backend>& backend) {
  Graph graph = onnx::read_model(model);
  Inspection result = list_contents(graph);
  describe_unloaded(graph, backend, result);
  if (!result.unsupported.empty()) return result;
  check_and_upgrade(graph);
  if (backend) {
    // Loading replaces some operators, and the other rules need the dtypes that it infers.
    const auto is_about_operator = [](const Violation& violation) {
      return violation.tensor.empty();
    };
    std::erase_if(result.violations, std::not_fn(is_about_operator));
    for (const Violation& violation : find_violations(graph, *backend)) {
      if (!is_about_operator(violation)) result.violations.push_back(violation);
    }
  }
  find_io_qtypes(graph);
  result.inputs = describe_values(graph.inputs);
  result.outputs = describe_values(graph.outputs());
  result.regions = find_regions(graph);
  graph = {};
  result.qtypes = find_qtypes(model);
  return result;
}

}  // namespace

std::vector<std::string> missing_files(std::string_view model) {
  return onnx::missing_files(model);
}

std::map<std::string, std::string> metadata_of(std::string_view model) {
  const Graph graph = onnx::read_outline(model).graph;
  return {graph.metadata.begin(), graph.metadata.end()};
}

Inspection inspect(std::string_view model, const std::optional<Backend>& backend) {
  std::string obstacle;
  try {
    return inspect_whole(model, backend);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) throw;
    obstacle = error.what();
  }
  onnx::Outline outline = onnx::read_outline(model);
  Inspection result = list_contents(outline.graph);
  describe_unloaded(outline.graph, backend, result);
  for (const auto& [name, reason] : outline.opaque) {
    result.opaque.push_back(name);
    result.unsupported.push_back(text(quote(name), ": ", reason));
    if (obstacle.ends_with(reason)) obstacle.clear();
  }
  if (!obstacle.empty()) result.unsupported.push_back(obstacle);
  return result;
}

}  // namespace quant8::api
