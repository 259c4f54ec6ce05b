#include "kernels/winograd/digit_images.h"

#include "base/parallel.h"
#include "kernels/gemm/digits.h"

namespace quant8::inline kernels {

using namespace simd;

DigitImages::DigitImages(const LeftOperand& left, Scratch::Frame& frame)
    : count_(digit_count(left.dtype)),
      pixel_stride_(left.window.pixel_stride),
      flip_(left.dtype == DType::kInt8 ? 128 : 0),
      images_{static_cast<const uint8_t*>(left.data)} {
  const size_t channels = left.window.channels;
  for (size_t digit = 0; digit < count_; ++digit) {
    zero_points_[digit] = digit_of(left.affine.zero_point(0), lowest_code(left.dtype), digit);
    auto* padding = frame.take<uint8_t>(channels);
    std::memset(padding, zero_points_[digit] ^ flip_, channels);
    paddings_[digit] = padding;
  }
  if (count_ == 1) return;

  pixel_stride_ = round_up(channels, kGroup);
  const size_t pixels = left.window.y.input * left.window.x.input;
  auto* low = frame.take<uint8_t>(uint64_t{pixels} * pixel_stride_);
  auto* high = frame.take<uint8_t>(uint64_t{pixels} * pixel_stride_);
  images_ = {low, high};
  parallel_ranges(pixels, channels, [&](size_t first, size_t last, size_t /*thread*/) {
    const U16x8 flips = U16x8{} + static_cast<uint16_t>(lowest_code(left.dtype));
    for (size_t pixel = first; pixel < last; ++pixel) {
      const uint16_t* source =
          static_cast<const uint16_t*>(left.data) + pixel * left.window.pixel_stride;
      for (size_t i = pixel * pixel_stride_, end = i + channels; i < end;
           i += kGroup, source += kGroup) {
        const U16x8 codes = load<U16x8>(source) ^ flips;
        store_halves(low + i, high + i,
                     narrow_to_uint8(as<I16x8>(codes) & constant_16<255>, as<I16x8>(codes >> 8)));
      }
    }
  });
}

void DigitImages::join(const ColumnTerms& columns, const PanelSums* low, const PanelSums* high,
                       std::span<Floats> totals) const {
  for (size_t half = 0; half < 2; ++half) {
    const auto start = as<I32x4>(columns.start[half]);
    const auto sums = as<I32x4>(columns.sum[half]);
    const I32x4 low_start = (start & 255) - zero_points_[0] * sums;
    const I32x4 high_start = (start >> 8) - zero_points_[1] * sums;
    for (size_t row = 0; row < totals.size(); ++row) {
      const auto units = as<U32x4>(as<I32x4>(low[row][half]) + low_start);
      const I32x4 above = as<I32x4>(high[row][half]) + high_start + (as<I32x4>(units) >> 8);
      // A float holds either part exactly, so only their sum is rounded.
      const U32x4 last_16_bits = (units << 24 >> 8 | as<U32x4>(above) << 24) >> 16;
      (half == 0 ? totals[row].low : totals[row].high) =
          to_float(above >> 8) * constant<65536.0F> + to_float(as<I32x4>(last_16_bits));
    }
  }
}

}  // namespace quant8::inline kernels
