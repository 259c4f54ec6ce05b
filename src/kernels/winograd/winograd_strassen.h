#pragma once

// The widening microkernel is bound by its multiplications, and 8-bit codes leave its 16-bit lanes
// room for sums of codes. So a large product goes through an algorithm that needs fewer
// (bilinear_algorithms.h), with the very same accumulators. Weights are transformed a block at a
// time, and not kept.

#include "kernels/gemm/gemm.h"

namespace quant8::inline kernels {

struct BilinearAlgorithm;

struct BilinearChoice {
  const BilinearAlgorithm* algorithm = nullptr;  // null for the plain product
  double cycles = 0;                             // an estimate, without the epilogue
};

// The one that should take the least time. It is empty unless the weights are 8-bit codes, packed
// for widening or for x86's dot product. ARM64 has no instruction for Winograd's 16-bit products.
BilinearChoice choose_winograd_or_strassen(const LeftOperand& left, const PackedMatrix& right,
                                           const GemmOutput& output);

void winograd_strassen_gemm(const BilinearAlgorithm& algorithm, const LeftOperand& left,
                            const PackedMatrix& right, const GemmOutput& output, Scratch& scratch);

}  // namespace quant8::inline kernels
