#pragma once

#include "kernels/reals.h"

namespace quant8 {

enum class Arithmetic : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

struct BroadcastOperand {
  Reals values;
  Shape shape;
};

// Broadcasts floats or codes against each other, and clamps the real result.
void combine_reals(Arithmetic arithmetic, const BroadcastOperand& a, const BroadcastOperand& b,
                   const BroadcastOperand& result, const Clamp& clamp);

// The same for plain tensors of one dtype. Integers wrap, and dividing them by zero is an error.
void combine(Arithmetic arithmetic, const Tensor& a, const Tensor& b, const Tensor& result);

}  // namespace quant8
