#pragma once

#include "ops/linear/fold_channels.h"

namespace quant8::inline ops {

// What a BatchNormalization does to `channels` channels. Nothing if the node is another operator,
// or if its parameters aren't constants of that size.
std::optional<ChannelMap> channel_map_of(const Node& node, size_t channels);

}  // namespace quant8::inline ops
