#include "kernels/conv/resample.h"

#include "kernels/simd/simd.h"

namespace quant8::inline kernels {

using namespace simd;

void resample(const float* source, const Shape& shape, size_t axis, const AxisFilter& filter,
              const Reals& target) {
  const size_t inner = extent(shape, axis + 1, shape.size());
  const size_t block = static_cast<size_t>(shape[axis]) * inner;
  const size_t blocks = extent(shape, 0, axis);
  // Results collect here until there are enough to convert. The last vector may overhang.
  float pending[kChunk + 4];
  size_t pending_count = 0;
  size_t written = 0;
  const auto flush = [&] {
    target.write(written, pending_count, pending);
    written += pending_count;
    pending_count = 0;
  };
  for (size_t b = 0; b < blocks; ++b, source += block) {
    for (size_t output = 0; output < filter.outputs; ++output) {
      const int32_t* indices = filter.indices + output * filter.taps;
      const float* weights = filter.weights + output * filter.taps;
      for (size_t first = 0; first < inner; first += kChunk) {
        const size_t count = std::min(kChunk, inner - first);
        if (pending_count + count > kChunk) flush();
        float* sums = pending + pending_count;
        for (size_t tap = 0; tap < filter.taps; tap += 2) {
          const float* x = source + indices[tap] * inner + first;
          const float* y = source + indices[tap + 1] * inner + first;
          const float x_weight = weights[tap];
          const float y_weight = weights[tap + 1];
          for (size_t i = 0; i < count; i += 4) {
            const F32x4 term = load<F32x4>(x + i) * x_weight;
            store(sums + i,
                  (tap == 0 ? term : load<F32x4>(sums + i) + term) + load<F32x4>(y + i) * y_weight);
          }
        }
        pending_count += count;
      }
    }
  }
  flush();
}

}  // namespace quant8::inline kernels
