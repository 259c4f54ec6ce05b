#pragma once

// The relaxed dot product as each kind of engine computes it, so that every machine tests them all.

#include "kernels/gemm/tile_loops.h"

namespace quant8::test {

// What becomes of a pair of products that 16 bits can't hold.
enum class Pairs : uint8_t { kExact, kSaturate, kWrap };

template <class Left, Pairs Overflow>
simd::I32x4 emulated_dot(simd::I8x16 weights, simd::I8x16 left, simd::I32x4 sum) {
  auto result = simd::as<simd::U32x4>(sum);
  for (int i = 0; i < 16; i += 2) {
    int pair =
        weights[i] * static_cast<Left>(left[i]) + weights[i + 1] * static_cast<Left>(left[i + 1]);
    if (Overflow == Pairs::kSaturate) pair = std::clamp(pair, -32768, 32767);
    if (Overflow == Pairs::kWrap) pair = static_cast<int16_t>(pair);
    result[i / 4] += static_cast<uint32_t>(pair);
  }
  return simd::as<simd::I32x4>(result);
}

template <class Left>
simd::I16x8 emulated_pair_dot(simd::I8x16 weights, simd::I8x16 left) {
  simd::I16x8 result{};
  for (int i = 0; i < 16; i += 2) {
    const int pair =
        weights[i] * static_cast<Left>(left[i]) + weights[i + 1] * static_cast<Left>(left[i + 1]);
    result[i / 2] = static_cast<int16_t>(std::clamp(pair, -32768, 32767));
  }
  return result;
}

std::vector<const Microkernel*> pair_microkernels();

// The one that this engine selects comes last.
std::vector<const Microkernel*> integer_microkernels();

}  // namespace quant8::test
