#pragma once

#include "kernels/gemm/gemm.h"

namespace quant8::inline kernels {

// A convolution with one filter per channel. 8-bit codes go through a dot product, several taps at
// once (see depthwise_staging.h). Everything else is summed in floats, as (code - zero point).
struct PackedDepthwise {
  const Microkernel* kernel = nullptr;
  // Lanes of (code - zero point), as FilterRow takes them, for each shift of the staged rows.
  std::array<std::vector<uint32_t>, 2> weights;
  std::vector<int32_t> sums;  // of each filter, for an integer kernel
  std::vector<float> scales;
};

// Each column of `filters` is one channel's filter, in rows of `row_taps`.
PackedDepthwise pack_depthwise(DType image_dtype, const RightOperand& filters, size_t row_taps,
                               const Microkernel& integer_kernel = integer_microkernel());

// Takes none of the options that vary by row, nor `alpha`. The output is dense.
void depthwise(const LeftOperand& image, const PackedDepthwise& filters, const GemmOutput& output,
               Scratch& scratch);

}  // namespace quant8::inline kernels
