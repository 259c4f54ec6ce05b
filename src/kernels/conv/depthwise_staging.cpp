#include "kernels/conv/depthwise_staging.h"

#include <utility>

#include "kernels/gemm/digits.h"
#include "kernels/simd/simd.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// Staging writes whole vectors of codes, so it may run this far past a row.
constexpr size_t kSpareLanes = sizeof(U8x16);

using Rows = std::array<const uint8_t*, 4>;

// Rounds `count` up to whole vectors.
template <size_t Taps>
void interleave_taps(const Rows rows, uint8_t flip, size_t count, uint32_t* target) {
  const U8x16 flips = U8x16{} + flip;
  constexpr size_t kCodes = sizeof(U8x16);
  for (size_t i = 0; i < count; i += kCodes, target += kCodes) {
    const auto codes = [&](size_t tap) { return load<U8x16>(rows[tap] + i) ^ flips; };
    const auto [low, high] = interleave(codes(0), codes(1));
    if constexpr (Taps == 2) {
      store(target, widen_low(low));
      store(target + 4, widen_high(low));
      store(target + 8, widen_low(high));
      store(target + 12, widen_high(high));
    } else {
      const auto [other_low, other_high] = interleave(codes(2), codes(3));
      const auto [first, second] = interleave(as<U16x8>(low), as<U16x8>(other_low));
      const auto [third, fourth] = interleave(as<U16x8>(high), as<U16x8>(other_high));
      store(target, first);
      store(target + 4, second);
      store(target + 8, third);
      store(target + 12, fourth);
    }
  }
}

}  // namespace

DepthwiseStaging::DepthwiseStaging(const LeftOperand& image, DType dtype, Scratch::Frame& frame)
    : image_(image),
      lane_taps_(taps_per_lane(dtype)),
      lane_rows_(divide_up(image.window.y.taps, lane_taps_)),
      flip_((image.dtype == DType::kInt8) == (dtype == DType::kInt8) ? 0 : 128),
      zero_point_(staged_digit(image.affine.zero_point(0), image.dtype, 0, dtype)),
      width_(image.window.x.span(image.window.x.output)),
      padding_(frame.take<uint8_t>(image.window.x.input * image.window.channels)),
      lanes_(frame, (uint64_t{width_} * image.window.channels + kSpareLanes) * lane_rows_),
      tops_(frame, lane_rows_),
      offsets_(frame, lane_rows_ * image.window.x.taps) {
  std::memset(padding_, image.affine.zero_point(0), image.window.x.input * image.window.channels);
  for (size_t thread = 0; thread < thread_count(); ++thread)
    std::fill_n(tops_[thread], lane_rows_, std::numeric_limits<size_t>::max());
}

void DepthwiseStaging::stage_lanes(size_t top, uint32_t* target) const {
  const auto& [y, x, channels, pixel_stride] = image_.window;
  const uint32_t padding =
      static_cast<uint8_t>(zero_point_) * (lane_taps_ == 2 ? 0x10001U : 0x1010101U);
  const size_t before = std::min(x.pad_before, width_) * channels;
  const size_t inside = std::min(x.input * channels, width_ * channels - before);
  Rows rows;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t row = top + i * y.dilation - y.pad_before;  // wraps above the image
    rows[i] = row < y.input ? static_cast<const uint8_t*>(image_.data) + row * x.input * channels
                            : padding_;
  }
  std::fill_n(target, before, padding);
  (lane_taps_ == 2 ? interleave_taps<2> : interleave_taps<4>)(rows, flip_, inside, target + before);
  std::fill(target + before + inside, target + width_ * channels, padding);
}

DepthwiseStaging::Row DepthwiseStaging::stage(size_t output_row, size_t thread) const {
  const auto& [y, x, channels, pixel_stride] = image_.window;
  const size_t shift = output_row * y.stride / y.dilation % shift_count(y.taps);
  const size_t spacing = lane_taps_ * y.dilation;
  size_t top = output_row * y.stride - shift * y.dilation;
  size_t slot = top / spacing % lane_rows_;
  size_t* offset = offsets_[thread];
  for (size_t i = 0; i < lane_rows_; ++i, top += spacing) {
    const size_t first = slot * (width_ * channels + kSpareLanes);
    if (std::exchange(tops_[thread][slot], top) != top) stage_lanes(top, lanes_[thread] + first);
#pragma GCC unroll 1
    for (size_t tap = 0; tap < x.taps; ++tap)
      *offset++ = (first + tap * x.dilation * channels) * sizeof(uint32_t);
    if (++slot == lane_rows_) slot = 0;
  }
  return {reinterpret_cast<const std::byte*>(lanes_[thread]), {offsets_[thread], offset}, shift};
}

}  // namespace quant8::inline kernels
