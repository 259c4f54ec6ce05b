#pragma once

#include "kernels/reals.h"

namespace quant8 {

// Each output index along one axis is a weighted sum of `taps` input indices.
struct AxisFilter {
  size_t outputs = 0;
  size_t taps = 0;
  const int32_t* indices = nullptr;  // outputs by taps
  const float* weights = nullptr;    // the same
};

void resample(const float* source, const Shape& shape, size_t axis, const AxisFilter& filter,
              const Reals& target);

}  // namespace quant8
