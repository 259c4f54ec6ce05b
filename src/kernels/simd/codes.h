#pragma once

// Eight elements at a time between memory and vectors, shared by every loop that reads or
// writes codes.

#include "base/qtype.h"
#include "kernels/simd/simd.h"

namespace quant8::inline kernels::simd {

inline constexpr size_t kGroup = 8;

struct Floats {
  F32x4 low;
  F32x4 high;
};

// Reads codes and subtracts their zero point.
template <class T>
Floats load_centered(const T* source, I32x4 zero_point) {
  if constexpr (std::is_same_v<T, float>) {
    return {load<F32x4>(source), load<F32x4>(source + 4)};
  } else if constexpr (sizeof(T) == 1) {
    const I16x8 wide = load_widen(source);
    return {to_float(widen_low(wide) - zero_point), to_float(widen_high(wide) - zero_point)};
  } else {
    return {to_float(load_widen(source) - zero_point),
            to_float(load_widen(source + 4) - zero_point)};
  }
}

// Turns values, in units of the output's scale, into clamped output elements.
struct Saturator {
  F32x4 lowest;
  F32x4 highest;
  I32x4 offset;

  // The bounds are codes, or plain values for a float output.
  static Saturator make(float lowest, float highest, int32_t zero_point) {
    const auto shift = static_cast<float>(zero_point);
    return {splat(lowest - shift), splat(highest - shift),
            splat(zero_point - std::bit_cast<int32_t>(kRoundingBias))};
  }

  static Saturator whole_range(const Encoding& encoding) {
    return make(static_cast<float>(lowest_code(encoding.dtype)),
                static_cast<float>(highest_code(encoding.dtype)), encoding.zero_point);
  }

  // The zero point is added after rounding: adding an odd one first would move the ties.
  // NaN becomes the lowest code.
  I32x4 to_codes(F32x4 x) const {
    return as<I32x4>(min(highest, max(lowest, x)) + constant<kRoundingBias>) + offset;
  }

  template <class T>
  void write(void* target, Floats x) const {
    if constexpr (std::is_same_v<T, float>) {
      store(target, min(max(x.low, lowest), highest));
      store(static_cast<float*>(target) + 4, min(max(x.high, lowest), highest));
    } else if constexpr (std::is_same_v<T, uint16_t>) {
      store(target, narrow_to_uint16(to_codes(x.low), to_codes(x.high)));
    } else {
      const I16x8 codes = narrow_to_int16(to_codes(x.low), to_codes(x.high));
      if constexpr (std::is_same_v<T, int16_t>) store(target, codes);
      if constexpr (std::is_same_v<T, int8_t>) store_low_half(target, narrow_to_int8(codes, codes));
      if constexpr (std::is_same_v<T, uint8_t>)
        store_low_half(target, narrow_to_uint8(codes, codes));
    }
  }

  // The low 16 bits of each code, whatever its sign.
  I16x8 to_bits(Floats x) const {
    const auto bits = [&](F32x4 half) { return to_codes(half) & constant_32<0xffff>; };
    return as<I16x8>(narrow_to_uint16(bits(x.low), bits(x.high)));
  }

  // Writes only the first `count` of the eight.
  template <class T>
  void write_some(T* target, Floats x, size_t count) const {
    if (count >= kGroup) {
      write<T>(target, x);
    } else {
      T group[kGroup];
      write<T>(group, x);
      copy_few(target, group, count * sizeof(T));
    }
  }
};

// The same codes for 8-bit dtypes, in fewer instructions: narrowing saturates, so the bounds are
// applied to sixteen codes at once. Codes are made unsigned, and `flip` gives them their sign.
struct ByteSaturator {
  // Past 2^22 the bits no longer round, but they rise with the value from here to infinity.
  static constexpr float kLeast = -kRoundingBias;

  F32x4 rounding;
  I32x4 offset;
  U8x16 lowest;
  U8x16 highest;
  U8x16 flip;

  // `dtype` is int8 or uint8.
  static ByteSaturator make(const Saturator& saturator, DType dtype) {
    const int32_t least = dtype == DType::kInt8 ? -128 : 0;
    const auto code = [&](F32x4 x) {
      return U8x16{} + static_cast<uint8_t>(saturator.to_codes(x)[0] - least);
    };
    return {constant<kRoundingBias>, saturator.offset - least, code(saturator.lowest),
            code(saturator.highest), U8x16{} + static_cast<uint8_t>(least)};
  }

  // For values that may be less, or NaN, which becomes the lowest code.
  static Floats raised(Floats x) {
    return {max(constant<kLeast>, x.low), max(constant<kLeast>, x.high)};
  }

  // No value is below kLeast.
  U8x16 to_codes(Floats first, Floats second) const {
    const auto rounded = [&](F32x4 x) { return as<I32x4>(x + rounding) + offset; };
    const U8x16 codes = narrow_to_uint8(narrow_to_int16(rounded(first.low), rounded(first.high)),
                                        narrow_to_int16(rounded(second.low), rounded(second.high)));
    return __builtin_elementwise_min(__builtin_elementwise_max(codes, lowest), highest) ^ flip;
  }
};

// Calls `visitor` with a zero of the C++ type of a code dtype or of float32.
template <class Visitor>
[[gnu::always_inline]] inline void visit_real_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kUint8: return visitor(uint8_t{});
    case DType::kInt8: return visitor(int8_t{});
    case DType::kUint16: return visitor(uint16_t{});
    case DType::kInt16: return visitor(int16_t{});
    default: return visitor(float{});
  }
}

}  // namespace quant8::inline kernels::simd
