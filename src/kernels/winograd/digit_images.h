#pragma once

#include "kernels/gemm/epilogue.h"

namespace quant8::inline kernels {

// A left operand as one image of bytes for each digit of its codes (gemm/digits.h), since
// Winograd's factors have room only for 8-bit ones. An 8-bit operand is read in place.
class DigitImages {
 public:
  DigitImages(const LeftOperand& left, Scratch::Frame& frame);

  size_t count() const { return count_; }
  size_t pixel_stride() const { return pixel_stride_; }
  uint8_t flip() const { return flip_; }  // turns the bytes into digits
  const uint8_t* image(size_t digit) const { return images_[digit]; }
  const uint8_t* padding(size_t digit) const { return paddings_[digit]; }  // a pixel of zero points
  int32_t zero_point(size_t digit) const { return zero_points_[digit]; }

  // From the sums of the two digits' products, each total less its zero point's and plus the start
  // of its column, rounded to a float once.
  void join(const ColumnTerms& columns, const PanelSums* low, const PanelSums* high,
            std::span<simd::Floats> totals) const;

 private:
  size_t count_;
  size_t pixel_stride_;
  uint8_t flip_;
  std::array<const uint8_t*, 2> images_{};
  std::array<const uint8_t*, 2> paddings_{};
  std::array<int32_t, 2> zero_points_{};
};

}  // namespace quant8::inline kernels
