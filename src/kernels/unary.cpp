#include "kernels/unary.h"

#include <cmath>
#include <numeric>

#include "kernels/exp.h"

namespace quant8 {
namespace {

using namespace simd;

template <class Function>
void map(const float* source, float* target, size_t count, const Function& function) {
  for (size_t i = 0; i < count; i += 4) {
    const F32x4 y = function(load<F32x4>(source + i));
    if (i + 4 <= count) {
      store(target + i, y);
    } else {
      std::memcpy(target + i, &y, (count - i) * sizeof(float));
    }
  }
}

F32x4 hard_sigmoid(F32x4 x, float alpha, float beta) {
  return min(max(x * alpha + beta, splat(0.0F)), splat(1.0F));
}

}  // namespace

void apply(const Unary& function, const float* source, float* target, size_t count) {
  const float alpha = function.alpha;
  const float beta = function.beta;
  const auto each = [&](const auto& body) { map(source, target, count, body); };
  switch (function.kind) {
    case Unary::Kind::kClip:
      return each([=](F32x4 x) { return min(max(x, splat(alpha)), splat(beta)); });
    case Unary::Kind::kLeakyRelu: return each([=](F32x4 x) { return x < 0.0F ? x * alpha : x; });
    case Unary::Kind::kSigmoid: return each([](F32x4 x) { return 1.0F / (1.0F + simd::exp(-x)); });
    case Unary::Kind::kHardSigmoid:
      return each([=](F32x4 x) { return hard_sigmoid(x, alpha, beta); });
    case Unary::Kind::kHardSwish:
      return each([](F32x4 x) { return x * hard_sigmoid(x, 1.0F / 6, 0.5F); });
    case Unary::Kind::kTanh:
      std::transform(source, source + count, target, [](float x) { return std::tanh(x); });
  }
}

void apply(const Unary& function, const Reals& source, const Reals& target, size_t count) {
  float chunk[kChunk];
  for (size_t i = 0; i < count; i += kChunk) {
    const size_t size = std::min(kChunk, count - i);
    float* result = target.target(i, chunk);
    apply(function, source.read(i, size, chunk), result, size);
    target.write(i, size, result);
  }
}

void apply(const Clamp& clamp, float* values, size_t count) {
  if (clamp == Clamp{}) return;
  apply({Unary::Kind::kClip, static_cast<float>(clamp.lowest), static_cast<float>(clamp.highest)},
        values, values, count);
}

ByteTable tabulate(const Unary& function, const Encoding& from, const Encoding& to) {
  ByteTable table;
  std::iota(table.begin(), table.end(), 0);
  auto* bytes = reinterpret_cast<std::byte*>(table.data());
  apply(function, {bytes, from}, {bytes, to}, table.size());
  return table;
}

void look_up(const ByteTable& table, const std::byte* source, std::byte* target, size_t count) {
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) target[i] = std::byte{table[static_cast<uint8_t>(source[i])]};
}

}  // namespace quant8
