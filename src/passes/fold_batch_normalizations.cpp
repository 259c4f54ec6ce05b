#include "ops/core/table.h"
#include "ops/linear/fold_channels.h"
#include "ops/math/batch_normalization.h"
#include "passes/passes.h"

namespace quant8::inline passes {

void fold_batch_normalizations(Graph& graph, const std::function<bool(const Value&)>& keeps) {
  fold_channel_maps(graph, [&](const Node& conv, const Node& reader) -> std::optional<ChannelMap> {
    if (conv.op != "Conv" || (keeps && keeps(*conv.output()))) return std::nullopt;
    const Tensor* weights = conv.constant_input(kWeightInput);
    if (weights == nullptr || weights->dtype != DType::kFloat32 || weights->shape.empty())
      return std::nullopt;
    const size_t filters = extent(weights->shape, 0, 1);
    const Tensor* bias = conv.constant_input(kBiasInput);
    if (conv.input(kBiasInput) != nullptr && (bias == nullptr || bias->size() != filters))
      return std::nullopt;
    return channel_map_of(reader, filters);
  });
}

}  // namespace quant8::inline passes
