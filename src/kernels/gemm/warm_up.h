#pragma once

#include "kernels/gemm/gemm.h"

namespace quant8::inline kernels {

// Engines optimize a function in the background, once it has run for a while. The first time that
// it is given a microkernel, this runs its inner loop on zeros for that long, so that the first
// product doesn't wait for the compiler.
void warm_up(const Microkernel& kernel);

}  // namespace quant8::inline kernels
