#pragma once

#include "kernels/gemm.h"

namespace quant8 {

// A convolution with one filter per channel. The sums are so short that a float holds those of
// 8-bit codes exactly, up to 258 taps, so one loop over (code - zero point) serves every dtype.
struct PackedDepthwise {
  std::vector<float> weights;  // by group of 8 channels, then by tap
  std::vector<float> scales;
};

// Each column of `filters` is one channel's filter.
PackedDepthwise pack_depthwise(const RightOperand& filters);

// Takes `output.real_bias`, and none of the options that vary by row.
void depthwise(const LeftOperand& image, const PackedDepthwise& filters, const GemmOutput& output,
               Scratch& scratch);

}  // namespace quant8
