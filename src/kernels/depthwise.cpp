#include "kernels/depthwise.h"

#include "base/parallel.h"
#include "kernels/microkernel.h"
#include "kernels/staging.h"

namespace quant8 {
namespace {

using namespace simd;

struct Pass {
  Saturator saturator;
  const float* weights;
  const float* scales;
  const float* biases;
  const size_t* tap_offsets;  // in bytes
  size_t taps;
  size_t channels;
  size_t window_step;  // in bytes
};

// Neighbouring windows share each load of the weights.
template <class T, size_t Windows>
void filter_windows(const Pass& pass, const std::byte* corner, T* target) {
  const float* weights = pass.weights;
  for (size_t channel = 0; channel < pass.channels; channel += kGroup) {
    Floats sums[Windows] = {};
    for (size_t tap = 0; tap < pass.taps; ++tap, weights += kGroup) {
      const Floats weight = load_centered(weights, {});
      const std::byte* source = corner + pass.tap_offsets[tap] + channel * sizeof(float);
      for (Floats& sum : sums) {
        const Floats x = load_centered(reinterpret_cast<const float*>(source), {});
        sum = {sum.low + x.low * weight.low, sum.high + x.high * weight.high};
        source += pass.window_step;
      }
    }
    const Floats scale = load_centered(pass.scales + channel, {});
    const Floats bias = load_centered(pass.biases + channel, {});
    const Saturator saturator = pass.saturator;
#pragma GCC unroll 4
    for (size_t i = 0; i < Windows; ++i) {
      saturator.write_some(
          target + i * pass.channels + channel,
          {sums[i].low * scale.low + bias.low, sums[i].high * scale.high + bias.high},
          pass.channels - channel);
    }
  }
}

template <class T>
void filter_row(const Pass& pass, const std::byte* corner, size_t width, T* target) {
  constexpr size_t kWindows = 4;
  size_t x = 0;
  for (; x + kWindows <= width; x += kWindows) {
    filter_windows<T, kWindows>(pass, corner + x * pass.window_step, target + x * pass.channels);
  }
  for (; x < width; ++x)
    filter_windows<T, 1>(pass, corner + x * pass.window_step, target + x * pass.channels);
}

}  // namespace

PackedDepthwise pack_depthwise(const RightOperand& filters) {
  PackedDepthwise packed;
  packed.weights.resize(round_up(filters.columns, kGroup) * filters.taps);
  visit_real_dtype(filters.dtype, [&]<class T>(T) {
    for (size_t channel = 0; channel < filters.columns; ++channel) {
      const T* filter = static_cast<const T*>(filters.data) + channel * filters.column_stride;
      float* target = &packed.weights[channel / kGroup * kGroup * filters.taps + channel % kGroup];
      const auto zero_point = static_cast<float>(filters.affine.zero_point(channel));
      for (size_t tap = 0; tap < filters.taps; ++tap)
        target[tap * kGroup] = static_cast<float>(filter[tap]) - zero_point;
      packed.scales.push_back(filters.affine.scale(channel));
    }
  });
  return packed;
}

void depthwise(const LeftOperand& image, const PackedDepthwise& filters, const GemmOutput& output,
               Scratch& scratch) {
  const Window& window = image.window;
  if (window.y.output == 0) return;
  const size_t tasks =
      task_count(uint64_t{window.y.output} * window.x.output * window.channels * window.taps() * 4);
  const size_t band_height =
      std::min(Staging::band_height(window, sizeof(float)), (window.y.output + tasks - 1) / tasks);
  Scratch::Frame frame(scratch);
  const Staging staging(image, DType::kFloat32, 0, frame, band_height);

  const size_t padded_channels = round_up(window.channels, kGroup);
  auto* scales = frame.take<float>(padded_channels);
  auto* biases = frame.take<float>(padded_channels);
  const double output_scale = output.affine.scale(0);
  for (size_t i = 0; i < padded_channels; ++i) {
    const size_t channel = std::min(i, window.channels - 1);
    scales[i] =
        static_cast<float>(double{image.affine.scale(0)} * filters.scales[channel] / output_scale);
    biases[i] = static_cast<float>(output.real_bias.at(channel, 0) / output_scale);
  }
  auto* tap_offsets = frame.take<size_t>(window.taps());
  for (size_t tap = 0; tap < window.taps(); ++tap) {
    tap_offsets[tap] = staging.tap_offset(tap / window.x.taps, tap % window.x.taps);
  }
  const Pass pass = {saturator_for_row(output, 0),
                     filters.weights.data(),
                     scales,
                     biases,
                     tap_offsets,
                     window.taps(),
                     window.channels,
                     window.x.stride * staging.pixel_bytes()};

  parallel_for((window.y.output + band_height - 1) / band_height, [&](size_t index, size_t thread) {
    const size_t first = index * band_height;
    const size_t height = std::min(band_height, window.y.output - first);
    const std::byte* band = staging.stage(first, height, thread);
    visit_real_dtype(output.dtype, [&]<class T>(T) {
      for (size_t y = 0; y < height; ++y) {
        filter_row(pass, band + y * window.y.stride * staging.row_bytes(), window.x.output,
                   static_cast<T*>(output.data) + (first + y) * window.x.output * window.channels);
      }
    });
  });
}

}  // namespace quant8
