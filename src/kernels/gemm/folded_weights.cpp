#include "kernels/gemm/folded_weights.h"

#include <numeric>
#include <span>

#include "kernels/gemm/microkernel.h"

namespace quant8::inline kernels::folded {

using namespace simd;

void fold(int8_t* panel, size_t size) {
  for (int8_t* step = panel; step < panel + size; step += kStepBytes) {
    store(step,
          as<U16x8>(load_widen(step + kGroup)) << 8 | as<U16x8>(load_widen(step) + kLowOffset));
  }
}

void fold_dot_panel(const int8_t* panel, size_t size, int8_t* target) {
  const U8x16 offset = U8x16{} + uint8_t{kLowOffset};
#pragma GCC unroll 1
  for (size_t i = 0; i < size; i += 2 * kStepBytes) {
    const auto [first, last] =
        interleave(load<U8x16>(panel + i) + offset, load<U8x16>(panel + i + kStepBytes));
    const auto [a, b] = std::pair(as<U32x4>(first), as<U32x4>(last));
    store(target + i, __builtin_shufflevector(a, b, 0, 2, 4, 6));
    store(target + i + kStepBytes, __builtin_shufflevector(a, b, 1, 3, 5, 7));
  }
}

void widen(const std::byte* panels, size_t size, int16_t* target) {
  const I16x8 offset = constant_16<kLowOffset>;
#pragma GCC unroll 2
  for (size_t i = 0; i < size; i += kStepBytes) {
    const auto step = load<I16x8>(panels + i);
    store(target + i, low_columns(step) - offset);
    store(target + i + kGroup, high_columns(step));
  }
}

uint32_t row_sum(const TileContext& context, const std::byte* row) {
  const size_t segment_size = context.segment_bytes / sizeof(int16_t);
  uint32_t sum = 0;
  for (const size_t offset : std::span(context.segment_offsets, context.segments)) {
    const auto* segment = reinterpret_cast<const int16_t*>(row + offset);
    sum = std::accumulate(segment, segment + segment_size, sum);
  }
  return sum;
}

U32x4 interleave_rows(const TileContext& context, const std::byte* const* rows, U32x4* steps) {
  const size_t segment_steps = context.segment_bytes / sizeof(uint32_t);
  U32x4* end = steps;
  for (const size_t offset : std::span(context.segment_offsets, context.segments)) {
    for (size_t i = 0; i < segment_steps; i += 4) {
      const auto row = [&](size_t r) {
        return load<U32x4>(rows[r] + offset + i * sizeof(uint32_t));
      };
      store(end + i, transposed(std::array{row(0), row(1), row(2), row(3)}));
    }
    end += segment_steps;
  }
  U32x4 sums{};
  const I16x8 ones = context.ones;
  for (; steps != end; ++steps) sums += as<U32x4>(dot(as<I16x8>(*steps), ones));
  return sums;
}

}  // namespace quant8::inline kernels::folded
