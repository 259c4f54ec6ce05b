#pragma once

// x86 without VNNI multiplies bytes twice as fast as widened codes, but adds the products in 16
// bits. Ordinary weights fill their 8 bits, so they can't promise that this is exact. Activations
// mostly lie near one value, so they can, and the few steps that are too large are widened
// (pair_staging.h). The accumulators are the very same for any input: only the time depends on it.
//
// The weights stay packed for the widening microkernel, and are narrowed a block at a time.

#include <optional>

#include "kernels/pairs/pair_loops.h"

namespace quant8::inline kernels {

struct PairPlan {
  const PairLoops* loops = nullptr;
  // Codes that mostly lie near their lowest, as after a Relu, are multiplied as unsigned. Others
  // are signed, less this digit. Rows with their own zero points have those taken off instead.
  std::optional<uint8_t> center;
  bool expects_doubles = false;
};

// Samples the left operand. Returns nothing unless pairs should take under `cycles`, which is the
// estimate of `choose_winograd_or_strassen`.
std::optional<PairPlan> plan_pairs(const PairLoops* loops, const LeftOperand& left,
                                   const PackedMatrix& right, double cycles);

void pair_gemm(const PairPlan& plan, const LeftOperand& left, const PackedMatrix& right,
               const GemmOutput& output, Scratch& scratch);

}  // namespace quant8::inline kernels
