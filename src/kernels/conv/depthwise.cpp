#include "kernels/conv/depthwise.h"

#include "kernels/conv/depthwise_row.h"
#include "kernels/conv/depthwise_staging.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/staging.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// Of two 8-bit codes, less their zero points.
constexpr size_t kLargestProduct = 255 * 255;
constexpr size_t kMostIntegerTaps = std::numeric_limits<int32_t>::max() / kLargestProduct;

std::vector<float> centered_weights(const RightOperand& filters) {
  std::vector<float> weights(filters.columns * filters.taps);
  for (size_t channel = 0; channel < filters.columns; ++channel) {
    convert(static_cast<const std::byte*>(filters.data) +
                channel * filters.column_stride * size_of(filters.dtype),
            {filters.dtype, 1, filters.affine.zero_point(channel)},
            reinterpret_cast<std::byte*>(&weights[channel * filters.taps]), {}, filters.taps);
  }
  return weights;
}

const ColumnTerms* channel_terms(const LeftOperand& image, int32_t zero_point,
                                 const PackedDepthwise& filters, const GemmOutput& output,
                                 Scratch::Frame& frame) {
  const size_t channels = image.window.channels;
  auto* all = frame.take<ColumnTerms>(divide_up(channels, kGroup));
  const double output_scale = output.affine.scale(0);
  for (size_t i = 0; i < round_up(channels, kGroup); ++i) {
    const size_t channel = std::min(i, channels - 1);
    ColumnTerms& terms = all[i / kGroup];
    const size_t half = i / 4 % 2;
    terms.start[half][i % 4] = static_cast<uint32_t>(-zero_point * filters.sums[channel]);
    terms.scale[half][i % 4] =
        static_cast<float>(double{image.affine.scale(0)} * filters.scales[channel] / output_scale);
    const double bias = output.real_bias.at(channel, 0) + output.bias.at(channel, 0) *
                                                              double{image.affine.scale(0)} *
                                                              filters.scales[channel];
    terms.bias[half][i % 4] = static_cast<float>(bias / output_scale);
  }
  const float largest_sum = is_integer(*filters.kernel)
                                ? static_cast<float>(image.window.taps() * kLargestProduct)
                                : std::numeric_limits<float>::infinity();
  for (ColumnTerms& terms : std::span(all, divide_up(channels, kGroup)))
    terms.is_bounded = is_bounded(terms, largest_sum);
  return all;
}

class RowFilter {
 public:
  RowFilter(const LeftOperand& image, int32_t zero_point, const PackedDepthwise& filters,
            const GemmOutput& output, Scratch::Frame& frame)
      : context_(finish_context(image, output)),
        window_(image.window),
        filters_(filters),
        output_(output),
        terms_(channel_terms(image, zero_point, filters, output, frame)) {}

  void filter(size_t output_row, const DepthwiseStaging::Row& staged) const {
    const auto& [y, x, channels, pixel_stride] = window_;
    const size_t pixel_bytes = channels * size_of(output_.dtype);
    std::byte* target = static_cast<std::byte*>(output_.data) + output_row * x.output * pixel_bytes;
    // Windows that are a dilation apart share pixels, so each such set is a row of its own.
    const bool slides = x.taps == 3 && x.stride == 1 && x.output / x.dilation >= kTileRows;
    const size_t sets = slides ? x.dilation : 1;
    const size_t window_step = x.stride * channels * sizeof(uint32_t);
    for (size_t set = 0; set < sets; ++set) {
      filters_.kernel->filter_row(context_, {.source = staged.source + set * window_step,
                                             .offsets = staged.offsets,
                                             .window_step = sets * window_step,
                                             .windows = divide_up(x.output - set, sets),
                                             .channels = channels,
                                             .weights = filters_.weights[staged.shift].data(),
                                             .terms = terms_,
                                             .output = target + set * pixel_bytes,
                                             .output_step = sets * pixel_bytes,
                                             .slides_by_threes = slides});
    }
    output_.post_ops.apply(target, 1, x.output * pixel_bytes, x.output * pixel_bytes);
  }

 private:
  TileContext context_;
  const Window& window_;
  const PackedDepthwise& filters_;
  const GemmOutput& output_;
  const ColumnTerms* terms_;
};

// Each lane has `depth` taps above one another, and the first starts `shift` taps above the filter.
std::vector<uint32_t> lanes_of(std::span<const float> weights, size_t taps, size_t row_taps,
                               size_t depth, size_t shift) {
  const size_t channels = weights.size() / taps;
  const size_t bits = 32 / depth;
  const size_t per_filter = divide_up(taps / row_taps, depth) * row_taps;
  std::vector<uint32_t> all(round_up(channels, kGroup) * per_filter);
  const float* weight = weights.data();
  for (size_t channel = 0; channel < channels; ++channel) {
    uint32_t* lanes = &all[channel / kGroup * kGroup * per_filter + channel % kGroup];
    for (size_t y = shift; y < taps / row_taps + shift; ++y) {
      for (size_t x = 0; x < row_taps; ++x, ++weight) {
        lanes[(y / depth * row_taps + x) * kGroup] |=
            depth == 1 ? as<uint32_t>(*weight)
                       : static_cast<uint32_t>(static_cast<int32_t>(*weight)) % (1U << bits)
                             << (y % depth * bits);
      }
    }
  }
  return all;
}

}  // namespace

PackedDepthwise pack_depthwise(DType image_dtype, const RightOperand& filters, size_t row_taps,
                               const Microkernel& integer_kernel) {
  const std::vector<float> weights = centered_weights(filters);
  PackedDepthwise packed = {.kernel = &float_microkernel()};
  if (is_8_bit(image_dtype) && is_8_bit(filters.dtype) && filters.taps <= kMostIntegerTaps) {
    // Any two weights may share a pair, and this loop has no excess steps.
    const PairSums pairs = integer_kernel.exact_pairs;
    const bool fit_bytes = std::ranges::all_of(weights, [&](float x) {
      return 2 * x >= static_cast<float>(pairs.lowest) &&
             2 * x <= static_cast<float>(pairs.highest);
    });
    packed.kernel = fit_bytes ? &integer_kernel : &widening_microkernel();
  }
  const size_t depth = packed.kernel->depth_step;
  const size_t shifts = depth == 1 ? 1 : DepthwiseStaging::shift_count(filters.taps / row_taps);
  for (size_t shift = 0; shift < shifts; ++shift)
    packed.weights[shift] = lanes_of(weights, filters.taps, row_taps, depth, shift);
  packed.sums.resize(filters.columns);
  for (size_t channel = 0; channel < filters.columns; ++channel) {
    for (size_t tap = 0; depth > 1 && tap < filters.taps; ++tap)
      packed.sums[channel] += static_cast<int32_t>(weights[channel * filters.taps + tap]);
    packed.scales.push_back(filters.affine.scale(channel));
  }
  return packed;
}

void depthwise(const LeftOperand& image, const PackedDepthwise& filters, const GemmOutput& output,
               Scratch& scratch) {
  const Window& window = image.window;
  if (window.y.output == 0) return;
  const uint64_t row_cost = uint64_t{window.x.output} * window.channels * window.taps() * 4;
  Scratch::Frame frame(scratch);
  if (is_integer(*filters.kernel)) {
    const DepthwiseStaging staging(image, filters.kernel->left_dtype, frame);
    const RowFilter rows(image, staging.zero_point(), filters, output, frame);
    return parallel_ranges(window.y.output, row_cost,
                           [&](size_t first, size_t last, size_t thread) {
                             const size_t dilation = std::min(window.y.dilation, last - first);
                             for (size_t start = first; start < first + dilation; ++start) {
                               for (size_t y = start; y < last; y += dilation)
                                 rows.filter(y, staging.stage(y, thread));
                             }
                           });
  }

  const size_t band_height =
      std::min(Staging::band_height(window, sizeof(float)),
               divide_up(window.y.output, task_count(window.y.output * row_cost)));
  const Staging staging(image, DType::kFloat32, 0, frame, band_height);
  const RowFilter rows(image, 0, filters, output, frame);
  const std::span offsets(frame.take<size_t>(window.taps()), window.taps());
  for (size_t i = 0; i < offsets.size(); ++i)
    offsets[i] = staging.tap_offset(i / window.x.taps, i % window.x.taps);
  parallel_for(divide_up(window.y.output, band_height), [&](size_t index, size_t thread) {
    const size_t first = index * band_height;
    const size_t height = std::min(band_height, window.y.output - first);
    const std::byte* band = staging.stage(first, height, thread);
    for (size_t y = 0; y < height; ++y)
      rows.filter(first + y, {band + y * window.y.stride * staging.row_bytes(), offsets, 0});
  });
}

}  // namespace quant8::inline kernels
