#pragma once

// x86 without VNNI multiplies bytes twice as fast as widened codes, but adds the products in 16
// bits. Ordinary weights fill their 8 bits, so they can't promise that this is exact. Activations
// mostly lie near one value, so they can, and the few steps that are too large are widened
// (pair_staging.h). The accumulators are the very same for any input: only the time depends on it.
//
// The weights stay packed for the widening microkernel, and are narrowed a block at a time.

#include "kernels/pairs/pair_plan.h"

namespace quant8::inline kernels {

void pair_gemm(const PairPlan& plan, const LeftOperand& left, const PackedMatrix& right,
               const GemmOutput& output, Scratch& scratch);

}  // namespace quant8::inline kernels
