#include "api/quantizer.h"

#include "onnx/onnx.h"
#include "passes/passes.h"
#include "quant/dynamic.h"
#include "quant/rescale.h"
#include "quant/resolve.h"

namespace quant8::api {
namespace {

// An equalized tensor no longer has the float model's values, so in the file it has another name.
void rename_equalized(Graph& graph, const ChannelFactors& factors) {
  for (const auto& [name, unused] : factors)
    graph.swap_names(*graph.find(name), *graph.add_value(name + "_equalized"));
}

// Resolves, and rewrites the graph if there are `moments`, however few.
Report resolve_graph(Graph& graph, QuantizeOptions options, const MomentsByName* moments) {
  for (const auto& [name, force] : options.forces) {
    if (Value* value = graph.find(name)) value->is_pinned = value->dtype == DType::kFloat32;
  }
  fold_constants(graph);
  const Inheritance inheritance = strip_quantization(graph);
  const bool chooses = makes_choices(inheritance, options);
  if (chooses) fold_normalizations(graph, options);
  const ChannelFactors factors = chooses && options.equalizes && options.calibrated
                                     ? equalize(graph, options)
                                     : ChannelFactors{};
  Survey survey(graph);
  for (const auto& [name, unused] : factors)
    survey[*graph.find(name)].choice = "Its channels are rescaled to be more alike.";
  Report report = resolve(survey, inheritance, options);
  if (moments == nullptr) return report;
  if (chooses && options.calibrated) refine_weights(survey, options.statistics, *moments, factors);
  rename_equalized(graph, factors);
  const std::vector<Node*> weighted = find_weighted_nodes(graph, survey);
  insert_quantization(graph, survey);
  multiply_codes(graph, weighted, options.activations);
  return report;
}

}  // namespace

Report resolve_qtypes(std::string_view model, const QuantizeOptions& options) {
  Graph graph = load(model);
  return resolve_graph(graph, options, nullptr);
}

Quantized quantize(std::string_view model, const QuantizeOptions& options) {
  return quantize_with(model, options, {});
}

Quantized quantize_with(std::string_view model, const QuantizeOptions& options,
                        const MomentsByName& moments) {
  Graph graph = load(model);
  Report report = resolve_graph(graph, options, &moments);
  verify(graph);
  return {std::move(report), onnx::write_model(graph)};
}

}  // namespace quant8::api
