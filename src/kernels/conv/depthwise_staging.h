#pragma once

#include "base/parallel.h"
#include "kernels/gemm/gemm.h"

namespace quant8::inline kernels {

// Lays out the rows of an 8-bit image that one row of windows covers, for a dot product. The codes
// of 2 or 4 taps above one another share a 32-bit lane, so each channel keeps its own sum.
//
// Rows of lanes are kept while the next windows can use them. An odd number of taps leaves a lane
// room to start one tap early, so every other row of windows takes the lanes of the one before,
// with its weights shifted.
class DepthwiseStaging {
 public:
  // `dtype` is a microkernel's left dtype.
  DepthwiseStaging(const LeftOperand& image, DType dtype, Scratch::Frame& frame);

  static size_t taps_per_lane(DType dtype) { return sizeof(uint32_t) / size_of(dtype); }
  static size_t shift_count(size_t taps) { return taps > 1 && taps % 2 == 1 ? 2 : 1; }

  struct Row {
    const std::byte* source;
    std::span<const size_t> offsets;  // of the first window's pixels, in bytes
    size_t shift;                     // how many taps above the window its lanes start
  };

  // It does least if the rows that a thread asks for are a dilation apart.
  Row stage(size_t output_row, size_t thread) const;

  // Of the staged codes.
  int32_t zero_point() const { return zero_point_; }

 private:
  void stage_lanes(size_t top, uint32_t* target) const;

  const LeftOperand& image_;
  size_t lane_taps_;
  size_t lane_rows_;  // of a window
  uint8_t flip_;      // gives the codes the microkernel's sign
  int32_t zero_point_;
  size_t width_;
  uint8_t* padding_;  // stands for a row outside the image
  PerThread<uint32_t> lanes_;
  PerThread<size_t> tops_;  // for each row of lanes, the row of the padded image that it starts at
  PerThread<size_t> offsets_;
};

}  // namespace quant8::inline kernels
