#include "api/quantizer.h"

#include "onnx/onnx.h"
#include "passes/passes.h"
#include "quant/resolve.h"

namespace quant8::api {
namespace {

// Resolves, and rewrites the graph if `exports`.
Report resolve_graph(Graph& graph, const QuantizeOptions& options, bool exports) {
  for (const auto& [name, force] : options.forces) {
    if (Value* value = graph.find(name)) value->is_pinned = value->dtype == DType::kFloat32;
  }
  fold_constants(graph);
  const Inheritance inheritance = strip_quantization(graph);
  Survey survey(graph);
  Report report = resolve(survey, inheritance, options);
  if (exports) insert_quantization(graph, survey);
  return report;
}

}  // namespace

Report resolve_qtypes(std::string_view model, const QuantizeOptions& options) {
  Graph graph = load(model);
  return resolve_graph(graph, options, false);
}

Quantized quantize(std::string_view model, const QuantizeOptions& options) {
  Graph graph = load(model);
  Report report = resolve_graph(graph, options, true);
  verify(graph);
  return {std::move(report), onnx::write_model(graph)};
}

}  // namespace quant8::api
