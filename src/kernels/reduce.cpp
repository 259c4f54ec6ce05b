#include "kernels/reduce.h"

#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "kernels/exp.h"
#include "kernels/runs.h"

namespace quant8 {
namespace {

using namespace simd;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class Combine>
void accumulate_runs(const Reals& source, Runs runs, double* totals, const Combine& combine) {
  float chunk[kChunk];
  for (; !runs.done(); runs.next()) {
    double* total = totals + runs.offset(0);
    for (size_t i = 0; i < runs.length(); i += kChunk) {
      const size_t count = std::min(kChunk, runs.length() - i);
      const float* x = source.read(runs.position() + i, count, chunk);
      if (runs.step(0) == 0) {
        *total = std::accumulate(x, x + count, *total, combine);
      } else {
        std::transform(total + i, total + i + count, x, total + i, combine);
      }
    }
  }
}

// Normalizes the `inner` interleaved rows of one block.
void softmax_block(const float* x, size_t length, size_t inner, float* y) {
  for (size_t row = 0; row < inner; ++row) {
    float largest = -kInfinity;
    for (size_t i = row; i < length * inner; i += inner) largest = std::max(largest, x[i]);
    for (size_t i = row; i < length * inner; i += inner) y[i] = x[i] - largest;
  }
  for (size_t i = 0; i < length * inner; i += 4) store(y + i, simd::exp(load<F32x4>(y + i)));
  for (size_t row = 0; row < inner; ++row) {
    double sum = 0;
    for (size_t i = row; i < length * inner; i += inner) sum += y[i];
    const auto factor = static_cast<float>(1 / sum);
    for (size_t i = row; i < length * inner; i += inner) y[i] *= factor;
  }
}

}  // namespace

void reduce(Reduction reduction, const Reals& source, const Shape& shape, const Dims& axes,
            const Reals& target, Scratch& scratch) {
  Shape kept = shape;
  double terms = 1;
  for (const int64_t axis : axes) terms *= static_cast<double>(std::exchange(kept[axis], 1));
  const size_t count = extent(kept, 0, kept.size());
  Scratch::Frame frame(scratch);
  auto* totals = frame.take<double>(count);
  const auto fold = [&](double start, const auto& combine) {
    std::fill_n(totals, count, start);
    accumulate_runs(source, {shape, broadcast_strides(kept, kept.size()), strides_of(shape)},
                    totals, combine);
  };
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kMean: fold(0, std::plus<double>{}); break;
    case Reduction::kProduct: fold(1, std::multiplies<double>{}); break;
    case Reduction::kMax:
      fold(-kInfinity, [](double a, double b) { return b > a || std::isnan(b) ? b : a; });
      break;
    case Reduction::kMin:
      fold(kInfinity, [](double a, double b) { return b < a || std::isnan(b) ? b : a; });
      break;
  }
  const double divisor = reduction == Reduction::kMean ? terms : 1;
  auto* results = frame.take<float>(count);
  for (size_t i = 0; i < count; ++i) results[i] = static_cast<float>(totals[i] / divisor);
  target.write(0, count, results);
}

void softmax(const Reals& source, const Shape& shape, size_t axis, const Reals& target,
             Scratch& scratch) {
  const auto length = static_cast<size_t>(shape[axis]);
  const size_t inner = extent(shape, axis + 1, shape.size());
  const size_t block = length * inner;
  Scratch::Frame frame(scratch);
  auto* buffer = frame.take<float>(round_up(block, 4));
  for (size_t i = 0; i < extent(shape, 0, axis); ++i) {
    softmax_block(source.read(i * block, block, buffer), length, inner, buffer);
    target.write(i * block, block, buffer);
  }
}

Extremes find_extremes(std::span<const float> values) {
  if (values.empty()) return {};
  F32x4 lowest = splat(kInfinity);
  F32x4 highest = splat(-kInfinity);
  I32x4 has_nan{};
  const auto add = [&](F32x4 x) {
    has_nan |= x != x;                  // NOLINT(misc-redundant-expression)
    const F32x4 finite = x + x * 0.0F;  // NaN for infinities, which min and max then pass over
    lowest = min(lowest, finite);
    highest = max(highest, finite);
  };
  size_t i = 0;
  for (; i + 4 <= values.size(); i += 4) add(load<F32x4>(&values[i]));
  for (; i < values.size(); ++i) add(splat(values[i]));
  return {std::min({lowest[0], lowest[1], lowest[2], lowest[3]}),
          std::max({highest[0], highest[1], highest[2], highest[3]}),
          (has_nan[0] | has_nan[1] | has_nan[2] | has_nan[3]) != 0};
}

}  // namespace quant8
