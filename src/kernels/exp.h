#pragma once

#include "kernels/simd.h"

namespace quant8::simd {

// e^x to within 2 ulp: x = n ln 2 + r with |r| <= ln 2 / 2, then the Taylor series of e^r.
inline F32x4 exp(F32x4 x) {
  // ln 2 in two parts. The first has few bits, so its product with n is exact.
  constexpr float kLn2High = 0.693359375F;
  constexpr float kLn2Low = -2.12194440e-4F;
  constexpr float kLog2E = 1.44269504F;
  x = min(max(x, splat(-104.0F)), splat(89.0F));
  const I32x4 n = round_to_int(x * kLog2E);
  const F32x4 r = (x - to_float(n) * kLn2High) - to_float(n) * kLn2Low;
  F32x4 series = splat(1.0F / 5040);
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = series * r + term;
  }
  // 2^n in two factors, so that results overflow and underflow as they should.
  const auto power_of_two = [](I32x4 exponent) {
    return as<F32x4>((as<U32x4>(exponent) + 127) << 23);
  };
  const I32x4 half = n >> 1;
  return series * power_of_two(half) * power_of_two(n - half);
}

}  // namespace quant8::simd
