#include "quant/tune/rescale.h"

#include <cmath>

#include "base/names.h"
#include "ops/linear/fold_channels.h"
#include "ops/math/batch_normalization.h"

namespace quant8::inline quant {
namespace {

bool is_named(const Value& value, const QuantizeOptions& options) {
  return options.forces.contains(value.name) || options.ranges.contains(value.name);
}

bool is_forced(const Value& value, const QuantizeOptions& options) {
  return is_named(value, options) || std::ranges::any_of(options.forces, [&](const auto& entry) {
           return name_matches(entry.first, value.name);
         });
}

bool owns_constants(const Product& product, const QuantizeOptions& options) {
  const Value* bias = product.node->input(kBiasInput);
  const auto is_own = [&](const Value& value) {
    return value.constant && value.sole_reader() != nullptr && !is_named(value, options);
  };
  return is_own(product.weights()) &&
         (bias == nullptr || (is_own(*bias) && product.is_bias_shape(bias->constant->shape)));
}

void divide_input_channels(const Product& product, const std::vector<double>& factors) {
  const Tensor scaled = product.weights().constant->clone();
  float* weights = scaled.values<float>().data();
  for (size_t output = 0; output < product.outputs; ++output) {
    for (size_t k = 0; k < product.depth; ++k) {
      float& weight = weights[product.weight_index(output, k)];
      weight = static_cast<float>(weight * (1 / factors[product.input_channel(output, k)]));
    }
  }
  product.weights().constant = scaled;
}

std::optional<ChannelMap> map_of_reader(const Product& product) {
  const Node& reader = *product.node->output()->sole_reader();
  ChannelMap map(product.outputs);
  if (const Value* operand = channel_operand(product, reader.op == "Mul" ? "Mul" : "Add")) {
    for (size_t i = 0; i < product.outputs; ++i)
      (reader.op == "Mul" ? map.scales : map.shifts)[i] = operand->constant->number(i);
    return map;
  }
  return channel_map_of(reader, product.outputs);
}

// Whether every option still means what it did once `reader` is part of `node`.
bool can_absorb(const Node& node, const Node& reader, const QuantizeOptions& options) {
  for (const Port& port : reader.inputs) {
    if (is_named(*port.value, options)) return false;
    for (const auto& [glob, force] : options.forces) {
      if (name_matches(glob, port.value->name) && !name_matches(glob, reader.output()->name))
        return false;
    }
  }
  const auto tells_apart = [&](const std::string& pattern) {
    return name_matches(pattern, node.name) != name_matches(pattern, reader.name);
  };
  return std::ranges::none_of(options.exclude, tells_apart) &&
         !(options.include && std::ranges::any_of(*options.include, tells_apart));
}

std::optional<ChannelMap> map_to_fold(const Node& node, const Node& reader,
                                      const QuantizeOptions& options) {
  const std::optional<Product> product = Product::of(node);
  if (!product || node.op == "MatMul" || !owns_constants(*product, options)) return std::nullopt;
  std::optional<ChannelMap> map = map_of_reader(*product);
  const auto is_finite = [](double x) { return std::isfinite(x); };
  if (!map || !can_absorb(node, reader, options) || !std::ranges::all_of(map->scales, is_finite) ||
      !std::ranges::all_of(map->shifts, is_finite))
    return std::nullopt;
  return map;
}

// Half way to the largest channel leaves each some headroom, and the tensor's range as it was.
std::vector<double> equalizing_factors(const Statistics& statistics, bool is_only_depthwise) {
  constexpr double kLargestFactor = 1024;
  const Range whole = statistics.extremes.with_zero();
  std::vector<double> factors;
  for (size_t i = 0; i < statistics.channels->mins.size(); ++i) {
    const Range range = Range::around(statistics.channels->mins[i], statistics.channels->maxes[i]);
    const double room = std::min(range.min < 0 ? whole.min / range.min : HUGE_VAL,
                                 range.max > 0 ? whole.max / range.max : HUGE_VAL);
    const double factor = range.width() > 0 ? std::clamp(room / 2, 1.0, kLargestFactor) : 1;
    // Other weights share a scale across input channels, so they take half of the imbalance.
    factors.push_back(is_only_depthwise ? factor : std::sqrt(factor));
  }
  return factors;
}

void rescale_statistics(Statistics& statistics, const std::vector<double>& factors) {
  ChannelStatistics& channels = *statistics.channels;
  // If each channel matters alike, its share of the noise goes with its step over its range.
  double before = 0;
  double after = 0;
  for (size_t i = 0; i < factors.size(); ++i) {
    const double width = Range::around(channels.mins[i], channels.maxes[i]).width();
    before += width > 0 ? std::pow(width, -2) : 0;
    after += width > 0 ? std::pow(width * factors[i], -2) : 0;
    for (std::vector<double>* values : {&channels.means, &channels.mins, &channels.maxes})
      (*values)[i] *= factors[i];
  }
  statistics.crest.reset();
  if (statistics.sensitivity && before > 0) *statistics.sensitivity *= after / before;
  statistics.percentile = statistics.mse = statistics.entropy = statistics.extremes;
}

// The products that read the tensor, if nothing else does.
std::vector<Product> rescalable_readers(const Value& tensor, const Product& writer,
                                        const QuantizeOptions& options) {
  std::vector<Product> readers;
  for (const Node* node : tensor.readers) {
    const std::optional<Product> reader = Product::of(*node);
    if (!reader || &reader->input() != &tensor || node->input(kBiasInput) == &tensor ||
        reader->weights().sole_reader() == nullptr || is_forced(reader->weights(), options) ||
        reader->input_axis != (writer.is_convolution ? 1 : -1) ||
        reader->inputs() != writer.outputs)
      return {};
    readers.push_back(*reader);
  }
  return readers;
}

}  // namespace

void fold_normalizations(Graph& graph, const QuantizeOptions& options) {
  fold_channel_maps(graph, [&](const Node& node, const Node& reader) {
    return map_to_fold(node, reader, options);
  });
}

void equalize(Graph& graph, const QuantizeOptions& options, Calibration& calibration,
              ChannelFactors& factors) {
  for (Node& node : graph.nodes()) {
    const std::optional<Product> writer = Product::of(node);
    if (!writer || !owns_constants(*writer, options)) continue;
    // Relu commutes with a positive factor, which a Clip to 6 doesn't.
    const Node* next = node.output()->sole_reader();
    const Value& tensor = *(next != nullptr && next->op == "Relu" ? next : &node)->output();
    const auto known = calibration.statistics.find(tensor.name);
    const std::vector<Product> readers = rescalable_readers(tensor, *writer, options);
    if (readers.empty() || tensor.output_uses > 0 || is_forced(tensor, options) ||
        is_forced(*node.output(), options) || is_forced(writer->weights(), options) ||
        known == calibration.statistics.end() || !known->second.channels ||
        known->second.channels->means.size() != writer->outputs)
      continue;
    ChannelMap map(writer->outputs);
    map.scales =
        equalizing_factors(known->second, std::ranges::all_of(readers, [](const Product& reader) {
                             return reader.depth == reader.taps;
                           }));
    if (std::ranges::max(map.scales) == 1) continue;
    map_output_channels(graph, node, map);
    for (const Product& reader : readers) divide_input_channels(reader, map.scales);
    rescale_statistics(known->second, map.scales);
    calibration.ranges[tensor.name] = known->second.extremes;
    factors[node.output()->name] = factors[tensor.name] = map.scales;
  }
}

}  // namespace quant8::inline quant
