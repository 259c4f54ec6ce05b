#include "kernels/binary.h"

#include <functional>

#include "base/error.h"
#include "kernels/runs.h"
#include "kernels/unary.h"

namespace quant8 {
namespace {

Runs broadcast_runs(const Shape& a, const Shape& b, const Shape& result) {
  return {result, broadcast_strides(a, result.size()), broadcast_strides(b, result.size())};
}

// After broadcasting, a run's step is 1, or 0 where it repeats one element.
const float* read_run(const Reals& values, const Runs& runs, size_t operand, size_t first,
                      size_t count, float* buffer) {
  const auto offset = static_cast<size_t>(runs.offset(operand));
  if (runs.step(operand) != 0) return values.read(offset + first, count, buffer);
  const float repeated = *values.read(offset, 1, buffer);
  std::fill_n(buffer, count, repeated);
  return buffer;
}

// The compiler vectorizes these.
void combine_floats(Arithmetic arithmetic, const float* a, const float* b, float* result,
                    size_t count) {
  const auto each = [&](auto function) { std::transform(a, a + count, b, result, function); };
  switch (arithmetic) {
    case Arithmetic::kAdd: return each(std::plus{});
    case Arithmetic::kSubtract: return each(std::minus{});
    case Arithmetic::kMultiply: return each(std::multiplies{});
    case Arithmetic::kDivide: return each(std::divides{});
  }
}

template <class T>
T combine_one(Arithmetic arithmetic, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto x = static_cast<Wide>(a);
  const auto y = static_cast<Wide>(b);
  if (arithmetic == Arithmetic::kAdd) return static_cast<T>(x + y);
  if (arithmetic == Arithmetic::kSubtract) return static_cast<T>(x - y);
  if (arithmetic == Arithmetic::kMultiply) return static_cast<T>(x * y);
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) invalid_input("an integer is divided by zero");
    // The lowest value over -1 would trap.
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - x);
  }
  return static_cast<T>(a / b);
}

}  // namespace

void combine_reals(Arithmetic arithmetic, const BroadcastOperand& a, const BroadcastOperand& b,
                   const BroadcastOperand& result, const Clamp& clamp) {
  float a_chunk[kChunk];
  float b_chunk[kChunk];
  float result_chunk[kChunk];
  for (Runs runs = broadcast_runs(a.shape, b.shape, result.shape); !runs.done(); runs.next()) {
    for (size_t i = 0; i < runs.length(); i += kChunk) {
      const size_t count = std::min(kChunk, runs.length() - i);
      float* target = result.values.target(runs.position() + i, result_chunk);
      combine_floats(arithmetic, read_run(a.values, runs, 0, i, count, a_chunk),
                     read_run(b.values, runs, 1, i, count, b_chunk), target, count);
      apply(clamp, target, count);
      result.values.write(runs.position() + i, count, target);
    }
  }
}

void combine(Arithmetic arithmetic, const Tensor& a, const Tensor& b, const Tensor& result) {
  visit_dtype(result.dtype, [&]<class T>(T) {
    for (Runs runs = broadcast_runs(a.shape, b.shape, result.shape); !runs.done(); runs.next()) {
      const T* x = reinterpret_cast<const T*>(a.data) + runs.offset(0);
      const T* y = reinterpret_cast<const T*>(b.data) + runs.offset(1);
      T* target = reinterpret_cast<T*>(result.data) + runs.position();
#pragma GCC unroll 1
      for (size_t i = 0; i < runs.length(); ++i, x += runs.step(0), y += runs.step(1)) {
        target[i] = combine_one(arithmetic, *x, *y);
      }
    }
  });
}

}  // namespace quant8
