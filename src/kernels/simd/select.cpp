// Picks the microkernels. It is compiled once for each wasm build.

#include "kernels/conv/depthwise_row.h"
#include "kernels/pairs/pair_loops.h"
#include "kernels/simd/probe.h"
#include "kernels/simd/relaxed.h"

namespace quant8::inline kernels {

#ifdef __wasm_relaxed_simd__

namespace {

using namespace simd;

// Node.js 20's experimental flag implements a draft with the operands in another order.
bool multiply_add_works() {
  const volatile F32x4 a = splat(2.0F);
  const volatile F32x4 b = splat(3.0F);
  const volatile F32x4 sum = splat(5.0F);
  return relaxed_multiply_add(a, b, sum)[0] == 11;
}

using RelaxedDot = microkernel::ByteDot<relaxed_dot>;
using RelaxedFloatDot = microkernel::FloatDot<relaxed_multiply_add>;

std::optional<DType> dot_left_dtype() {
  static const std::optional<DType> dtype = exact_left_dtype(relaxed_dot);
  return dtype;
}

// Only there is the dot product signed.
bool is_arm64() { return dot_left_dtype() == DType::kInt8; }

}  // namespace

const Microkernel& integer_microkernel() {
  static constexpr Microkernel kVnni =
      microkernel::make_with_filter<RelaxedDot>("relaxed", DType::kUint8);
  static constexpr Microkernel kArm64 = microkernel::for_32_registers<RelaxedDot>(
      microkernel::make_with_filter<RelaxedDot>("relaxed", DType::kInt8, kUnwrappedPairs));
  if (!dot_left_dtype()) return widening_microkernel();
  return is_arm64() ? kArm64 : kVnni;
}

const Microkernel* pair_microkernel() {
  static const bool is_best = !dot_left_dtype() && is_exact_on_small_pairs(relaxed_pair_dot);
  return is_best ? &microkernel::pairs_over<relaxed_pair_dot>() : nullptr;
}

const PairLoops* pair_loops() {
  return pair_microkernel() != nullptr ? &microkernel::kPairLoops<relaxed_pair_dot> : nullptr;
}

const Microkernel& float_microkernel() {
  static constexpr Microkernel kNarrow =
      microkernel::make_with_filter<RelaxedFloatDot>("relaxed", DType::kFloat32);
  static constexpr Microkernel kArm64 = microkernel::for_32_registers<RelaxedFloatDot>(kNarrow);
  static const bool is_usable = multiply_add_works();
  if (!is_usable) return plain_float_microkernel();
  return is_arm64() ? kArm64 : kNarrow;
}

#else

const Microkernel& integer_microkernel() { return widening_microkernel(); }
const Microkernel* pair_microkernel() { return nullptr; }
const PairLoops* pair_loops() { return nullptr; }
const Microkernel& float_microkernel() { return plain_float_microkernel(); }

#endif

}  // namespace quant8::inline kernels
