#pragma once

#include <limits>

#include "base/qtype.h"
#include "base/tensor.h"

namespace quant8::inline kernels {

// Where ties go: to the even code, toward +infinity, or away from zero.
enum class Rounding : uint8_t { kEven, kUp, kAway };

// Loops that compute in float take this many elements at a time, which stay in the L1 cache.
inline constexpr size_t kChunk = 512;

// Quantizes, dequantizes or requantizes. Equal encodings are a copy. The dtypes are float32 or
// code dtypes, and `from` may also be int32.
void convert(const void* source, const Encoding& from, void* target, const Encoding& to,
             size_t count, Rounding rounding = Rounding::kEven);

// The same for whole tensors, whose qtypes may be per axis.
void convert(const Tensor& source, const QType& from, const Tensor& target, const QType& to,
             Rounding rounding = Rounding::kEven);

// Narrows bounds on elements to what the dtype holds.
Clamp within_dtype(const Clamp& clamp, DType dtype);

// The bounds in codes, within the dtype, that have the effect of clamping reals.
Clamp clamp_in_codes(const Clamp& reals, const Encoding& encoding);

// ONNX's Cast. Floats that an integer type can't hold saturate, and NaN becomes 0.
void cast(const Tensor& source, const Tensor& target);

}  // namespace quant8::inline kernels
