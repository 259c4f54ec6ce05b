#pragma once

// Folding a scale and a shift for each output channel into a product's constants. The runtime does
// it for a BatchNormalization, and the quantizer for more.

#include "graph/graph.h"

namespace quant8::inline ops {

// y * scale + shift, for each channel.
struct ChannelMap {
  std::vector<double> scales;
  std::vector<double> shifts;

  explicit ChannelMap(size_t channels) : scales(channels, 1), shifts(channels) {}
};

// Makes a Conv, Gemm or MatMul give the map of what it gave. Its weights are float32 constants, and
// so is any bias, with a value for each channel. Those that it alone reads keep their names, which
// users force qtypes by.
void map_output_channels(Graph& graph, Node& product, const ChannelMap& map);

// What a node's only reader does to each of its channels, if that is to be folded into it.
using ReaderMap = std::function<std::optional<ChannelMap>(const Node& node, const Node& reader)>;

void fold_channel_maps(Graph& graph, const ReaderMap& map_of);

}  // namespace quant8::inline ops
