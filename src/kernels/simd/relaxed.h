#pragma once

// Relaxed SIMD, which only a select.cpp is compiled with. What engines make of the dot products
// beyond 7 bits of their second operand is for a probe to find out.

#include "kernels/simd/simd.h"

#ifdef __wasm_relaxed_simd__

namespace quant8::inline kernels::simd {

inline I32x4 relaxed_dot(I8x16 a, I8x16 b, I32x4 sum) {
  return as<I32x4>(wasm_i32x4_relaxed_dot_i8x16_i7x16_add(raw(a), raw(b), raw(sum)));
}

inline I16x8 relaxed_pair_dot(I8x16 a, I8x16 b) {
  return as<I16x8>(wasm_i16x8_relaxed_dot_i8x16_i7x16(raw(a), raw(b)));
}

inline F32x4 relaxed_multiply_add(F32x4 a, F32x4 b, F32x4 sum) {
  return as<F32x4>(wasm_f32x4_relaxed_madd(raw(a), raw(b), raw(sum)));
}

}  // namespace quant8::inline kernels::simd

#endif
