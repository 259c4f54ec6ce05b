#include "ops/linear/fold_channels.h"

#include "ops/core/table.h"

namespace quant8::inline ops {
namespace {

void replace_constant(Graph& graph, Node& node, size_t i, const std::string& new_name,
                      const Tensor& tensor) {
  Value* old = node.input(i);
  if (old == nullptr || old->sole_reader() == nullptr)
    return graph.set_input(node, i, {graph.add_constant(new_name, tensor)});
  old->constant = tensor;
  old->shape = tensor.shape;
}

Tensor scaled_weights(const Node& product, const std::vector<double>& scales) {
  const Tensor scaled = product.constant_input(kWeightInput)->clone();
  const size_t axis = *row_of(product).weight_axis(product);
  const size_t run = extent(scaled.shape, axis + 1, scaled.shape.size());
  const std::span<float> weights = scaled.values<float>();
  for (size_t first = 0; first < weights.size(); first += run) {
    const double scale = scales[first / run % scales.size()];
    for (float& weight : weights.subspan(first, run)) weight = static_cast<float>(weight * scale);
  }
  return scaled;
}

}  // namespace

void map_output_channels(Graph& graph, Node& product, const ChannelMap& map) {
  replace_constant(graph, product, kWeightInput, text(product.label(), "_weights"),
                   scaled_weights(product, map.scales));
  const Tensor* old_bias = product.constant_input(kBiasInput);
  if (old_bias == nullptr && std::ranges::all_of(map.shifts, [](double x) { return x == 0; }))
    return;
  const double beta = AttributeReader(product.attributes).real("beta", 1);
  product.attributes.erase("beta");
  const Tensor bias = Tensor::allocate(DType::kFloat32, {std::ssize(map.shifts)});
  for (size_t i = 0; i < bias.size(); ++i) {
    const double before = old_bias != nullptr ? old_bias->number(i) * beta : 0;
    bias.values<float>()[i] = static_cast<float>(before * map.scales[i] + map.shifts[i]);
  }
  replace_constant(graph, product, kBiasInput, product.input(kWeightInput)->name + "_bias", bias);
}

void fold_channel_maps(Graph& graph, const ReaderMap& map_of) {
  for (Node& node : graph.nodes()) {
    while (Node* reader = node.output()->sole_reader()) {
      const std::optional<ChannelMap> map = map_of(node, *reader);
      if (!map) break;
      map_output_channels(graph, node, *map);
      graph.set_output(node, 0, reader->outputs[0]);
      graph.remove(*reader);
    }
  }
  graph.remove_unused();
}

}  // namespace quant8::inline ops
