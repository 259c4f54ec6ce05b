#pragma once

#include "kernels/elementwise/reals.h"

namespace quant8::inline kernels {

// Keys' cubic convolution kernel, with its parameter `a`.
inline double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

// Each output index along one axis is a weighted sum of `taps` input indices.
struct AxisFilter {
  size_t outputs = 0;
  size_t taps = 0;                   // an even number
  const int32_t* indices = nullptr;  // outputs by taps
  const float* weights = nullptr;    // the same
};

void resample(const float* source, const Shape& shape, size_t axis, const AxisFilter& filter,
              const Reals& target);

}  // namespace quant8::inline kernels
