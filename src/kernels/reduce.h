#pragma once

#include "kernels/reals.h"

namespace quant8 {

enum class Reduction : uint8_t { kSum, kMean, kMax, kMin, kProduct };

// Accumulates in doubles, so that the order of the axes in memory barely matters.
void reduce(Reduction reduction, const Reals& source, const Shape& shape, const Dims& axes,
            const Reals& target, Scratch& scratch);

void softmax(const Reals& source, const Shape& shape, size_t axis, const Reals& target,
             Scratch& scratch);

struct Extremes {
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();
  bool has_nan = false;
};

// Of the finite values alone.
Extremes find_extremes(std::span<const float> values);

}  // namespace quant8
