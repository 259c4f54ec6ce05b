#include "api/pipeline.h"

#include "graph/bodies.h"
#include "onnx/onnx.h"
#include "ops/core/load.h"
#include "ops/quantized/quantize.h"
#include "passes/passes.h"

namespace quant8::api {
namespace {

struct Pass {
  void (*run)(Graph& graph);
  bool is_fusion = true;
};

// As a table, they aren't linked into one huge function, which would be slow to compile at startup.
constexpr auto kLoweringPasses = std::to_array<Pass>({
    {[](Graph& graph) { fold_constants(graph); }, false},
    {restore_atan2, false},
    {[](Graph& graph) { fold_batch_normalizations(graph); }, false},
    {fuse_row_scales},
    {fuse_integer_products},
    {fuse_biases},
    {fuse_formulas},
    {fuse_rms_normalization},
    // Clamps are fused on both sides, since a quantizer may or may not round before one.
    {fuse_clamps},
    {lower_to_codes, false},
    {[](Graph& graph) { fold_constants(graph); }, false},
    {pack_blocked_weights, false},
    {fuse_clamps},
    {fuse_attention},
    {fuse_tables},
});

}  // namespace

Graph load(std::string_view bytes) {
  Graph graph = onnx::read_model(bytes);
  check_and_upgrade(graph);
  return graph;
}

std::vector<Precision> lower(Graph& graph, bool fuses) {
  for (const Pass& pass : kLoweringPasses) {
    if (fuses || !pass.is_fusion) pass.run(graph);
  }
  for_each_body(graph, [&](Graph& body) { lower(body, fuses); });
  return assign_regions(graph, precision_of);
}

void lay_out(Graph& graph, bool propagates_layouts) {
  for_each_body(graph, [&](Graph& body) { lay_out(body, propagates_layouts); });
  assign_layouts(graph, propagates_layouts);
  fold_constants(graph);
}

void fuse_convolutions(Graph& graph) {
  for_each_body(graph, fuse_convolutions);
  fuse_pads(graph);
  fuse_epilogues(graph);
}

std::vector<ValueMetadata> describe_values(const std::vector<ValueInfo>& value_infos) {
  std::vector<ValueMetadata> infos;
  for (const ValueInfo& value_info : value_infos) {
    const Value& value = *value_info.value;
    ValueMetadata& info =
        infos.emplace_back(ValueMetadata{.name = value_info.name,
                                         .dtype = value.dtype,
                                         .qtype = value_info.qtype,
                                         .storage_type = value_info.storage_type()});
    std::optional<Shape> shape = value.shape ? value.shape : value_info.shape;
    if (!shape) continue;
    info.dim_names.resize(shape->size());
    if (value_info.shape && value_info.shape->size() == shape->size()) {
      info.dim_names = value_info.dim_names;
      for (size_t axis = 0; axis < shape->size(); ++axis) {
        if ((*shape)[axis] == kUnknown) (*shape)[axis] = (*value_info.shape)[axis];
      }
    }
    info.dims.emplace(shape->begin(), shape->end());
  }
  return infos;
}

void find_io_qtypes(Graph& graph) {
  const auto qtype_of = [](Value& value) {
    return is_code(value.dtype) ? find_codes(value).qtype : std::nullopt;
  };
  for (ValueInfo& input : graph.inputs) input.qtype = qtype_of(*input.value);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* value = graph.outputs()[i].value;
    graph.set_graph_output(i, value, qtype_of(*value));
  }
}

}  // namespace quant8::api
