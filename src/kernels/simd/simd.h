#pragma once

// 128-bit vectors. Arithmetic uses the compiler's vector operators, and the rest are wasm SIMD
// intrinsics. Native builds, which exist for sanitizers and fuzzers, get plain loops instead.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

#ifdef __wasm_simd128__
#include <wasm_simd128.h>
#endif

namespace quant8::inline kernels::simd {

using F32x4 = float __attribute__((vector_size(16)));
using I32x4 = int32_t __attribute__((vector_size(16)));
// Sums that may wrap on the way to a result that fits.
using U32x4 = uint32_t __attribute__((vector_size(16)));
using I16x8 = int16_t __attribute__((vector_size(16)));
using U16x8 = uint16_t __attribute__((vector_size(16)));
using I8x16 = int8_t __attribute__((vector_size(16)));
using U8x16 = uint8_t __attribute__((vector_size(16)));

template <class T>
T load(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof(T));
  return value;
}

template <class T>
void store(void* target, T value) {
  std::memcpy(target, &value, sizeof(T));
}

template <class To, class From>
To as(From bits) {
  return std::bit_cast<To>(bits);
}

inline F32x4 splat(float x) { return F32x4{x, x, x, x}; }
inline I32x4 splat(int32_t x) { return I32x4{x, x, x, x}; }
inline U32x4 splat(uint32_t x) { return U32x4{x, x, x, x}; }
// Newer V8 rebuilds a constant vector at each use, which doubles the time of a polynomial. The
// compiler can't know that this never changes, and so loads it instead.
template <float Value>
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers)
constinit inline F32x4 constant = {Value, Value, Value, Value};
template <int32_t Value>
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers)
constinit inline I32x4 constant_32 = {Value, Value, Value, Value};
template <int16_t Value>
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers)
constinit inline I16x8 constant_16 = {Value, Value, Value, Value, Value, Value, Value, Value};

inline F32x4 to_float(I32x4 x) { return __builtin_convertvector(x, F32x4); }

template <class V>
void store_low_half(void* target, V x) {
  using U64x2 = uint64_t __attribute__((vector_size(16)));
  store(target, as<U64x2>(x)[0]);
}

template <class V>
void store_halves(void* low, void* high, V x) {
  using U64x2 = uint64_t __attribute__((vector_size(16)));
  store(low, as<U64x2>(x)[0]);
  store(high, as<U64x2>(x)[1]);
}

// Lanes of `a` and `b` in turn: from their low halves, and from their high halves.
template <class V>
std::pair<V, V> interleave(V a, V b) {
  constexpr size_t kLanes = sizeof(V) / sizeof(a[0]);
  return [&]<size_t... Lane>(std::index_sequence<Lane...>) {
    return std::pair(__builtin_shufflevector(a, b, (Lane / 2 + Lane % 2 * kLanes)...),
                     __builtin_shufflevector(a, b, ((kLanes + Lane) / 2 + Lane % 2 * kLanes)...));
  }(std::make_index_sequence<kLanes>());
}

// Interleaving the two halves of the vectors rotates the bits of each element's position by one,
// so doing it once for each bit of a lane's index swaps rows and columns.
template <class V, size_t Lanes>
[[gnu::always_inline]] inline std::array<V, Lanes> transposed(std::array<V, Lanes> tile) {
#pragma GCC unroll 4
  for (size_t round = 1; round < Lanes; round *= 2) {
    const std::array<V, Lanes> old = tile;
#pragma GCC unroll 8
    for (size_t i = 0; i < Lanes / 2; ++i)
      std::tie(tile[2 * i], tile[2 * i + 1]) = interleave(old[i], old[i + Lanes / 2]);
  }
  return tile;
}

// Fewer than 32 bytes. Engines implement memcpy as a call out of wasm, which costs far more.
inline void copy_few(void* target, const void* source, size_t size) {
  size_t done = 0;
#pragma GCC unroll 5
  for (size_t part = 16; part > 0; part /= 2) {
    if ((size & part) == 0) continue;
    std::memcpy(static_cast<std::byte*>(target) + done,
                static_cast<const std::byte*>(source) + done, part);
    done += part;
  }
}

#ifdef __wasm_simd128__

template <class V>
v128_t raw(V x) {
  return as<v128_t>(x);
}

// Both return `a` if either is NaN.
inline F32x4 min(F32x4 a, F32x4 b) { return as<F32x4>(wasm_f32x4_pmin(raw(a), raw(b))); }
inline F32x4 max(F32x4 a, F32x4 b) { return as<F32x4>(wasm_f32x4_pmax(raw(a), raw(b))); }

inline I32x4 load_splat_32(const void* source) { return as<I32x4>(wasm_v128_load32_splat(source)); }
inline I16x8 load_widen(const int8_t* source) { return as<I16x8>(wasm_i16x8_load8x8(source)); }
inline I16x8 load_widen(const uint8_t* source) { return as<I16x8>(wasm_u16x8_load8x8(source)); }
inline I32x4 load_widen(const int16_t* source) { return as<I32x4>(wasm_i32x4_load16x4(source)); }
inline I32x4 load_widen(const uint16_t* source) { return as<I32x4>(wasm_u32x4_load16x4(source)); }
inline I32x4 widen_low(I16x8 x) { return as<I32x4>(wasm_i32x4_extend_low_i16x8(raw(x))); }
inline I32x4 widen_high(I16x8 x) { return as<I32x4>(wasm_i32x4_extend_high_i16x8(raw(x))); }
inline U16x8 widen_low(U8x16 x) { return as<U16x8>(wasm_u16x8_extend_low_u8x16(raw(x))); }
inline U16x8 widen_high(U8x16 x) { return as<U16x8>(wasm_u16x8_extend_high_u8x16(raw(x))); }

// Adds the products of adjacent pairs in 32 bits.
inline I32x4 dot(I16x8 a, I16x8 b) { return as<I32x4>(wasm_i32x4_dot_i16x8(raw(a), raw(b))); }

inline I16x8 add_pairs(U8x16 x) { return as<I16x8>(wasm_u16x8_extadd_pairwise_u8x16(raw(x))); }

inline bool is_any_set(I16x8 x) { return wasm_v128_any_true(raw(x)); }

// These saturate.
inline U8x16 subtract_saturating(U8x16 a, U8x16 b) {
  return as<U8x16>(wasm_u8x16_sub_sat(raw(a), raw(b)));
}
inline I16x8 narrow_to_int16(I32x4 a, I32x4 b) {
  return as<I16x8>(wasm_i16x8_narrow_i32x4(raw(a), raw(b)));
}
inline U16x8 narrow_to_uint16(I32x4 a, I32x4 b) {
  return as<U16x8>(wasm_u16x8_narrow_i32x4(raw(a), raw(b)));
}
inline I8x16 narrow_to_int8(I16x8 a, I16x8 b) {
  return as<I8x16>(wasm_i8x16_narrow_i16x8(raw(a), raw(b)));
}
inline U8x16 narrow_to_uint8(I16x8 a, I16x8 b) {
  return as<U8x16>(wasm_u8x16_narrow_i16x8(raw(a), raw(b)));
}

#else

template <class V, class Lane>
V from_lanes(const Lane& lane) {
  V result{};
  for (size_t i = 0; i < sizeof(V) / sizeof(result[0]); ++i) result[i] = lane(i);
  return result;
}

template <class V, class T, class Wide>
V narrow(Wide a, Wide b) {
  constexpr size_t kHalf = sizeof(V) / sizeof(T) / 2;
  return from_lanes<V>([&](size_t i) {
    return static_cast<T>(std::clamp<int32_t>(i < kHalf ? a[i] : b[i - kHalf],
                                              std::numeric_limits<T>::min(),
                                              std::numeric_limits<T>::max()));
  });
}

inline F32x4 min(F32x4 a, F32x4 b) { return b < a ? b : a; }
inline F32x4 max(F32x4 a, F32x4 b) { return a < b ? b : a; }
inline I32x4 load_splat_32(const void* source) { return splat(load<int32_t>(source)); }

template <class T>
auto load_widen(const T* source) {
  using Wide = std::conditional_t<sizeof(T) == 1, I16x8, I32x4>;
  return from_lanes<Wide>([&](size_t i) { return source[i]; });
}

inline I32x4 widen_low(I16x8 x) { return I32x4{x[0], x[1], x[2], x[3]}; }
inline I32x4 widen_high(I16x8 x) { return I32x4{x[4], x[5], x[6], x[7]}; }
inline U16x8 widen_low(U8x16 x) { return as<U16x8>(interleave(x, U8x16{}).first); }
inline U16x8 widen_high(U8x16 x) { return as<U16x8>(interleave(x, U8x16{}).second); }

inline I32x4 dot(I16x8 a, I16x8 b) {
  return from_lanes<I32x4>([&](size_t i) {
    return static_cast<int32_t>(int64_t{a[2 * i]} * b[2 * i] +
                                int64_t{a[2 * i + 1]} * b[2 * i + 1]);
  });
}

inline I16x8 add_pairs(U8x16 x) {
  return from_lanes<I16x8>([&](size_t i) { return static_cast<int16_t>(x[2 * i] + x[2 * i + 1]); });
}

inline bool is_any_set(I16x8 x) {
  return as<std::array<uint64_t, 2> >(x) != std::array<uint64_t, 2>{};
}

inline U8x16 subtract_saturating(U8x16 a, U8x16 b) { return a > b ? a - b : U8x16{}; }
inline I16x8 narrow_to_int16(I32x4 a, I32x4 b) { return narrow<I16x8, int16_t>(a, b); }
inline U16x8 narrow_to_uint16(I32x4 a, I32x4 b) { return narrow<U16x8, uint16_t>(a, b); }
inline I8x16 narrow_to_int8(I16x8 a, I16x8 b) { return narrow<I8x16, int8_t>(a, b); }
inline U8x16 narrow_to_uint8(I16x8 a, I16x8 b) { return narrow<U8x16, uint8_t>(a, b); }

#endif

// Adding 1.5 * 2^23 pushes the fraction out of a float, rounding half to even, and leaves the
// integer in its low bits. It holds for |x| < 2^22.
inline constexpr float kRoundingBias = 12582912.0F;

inline I32x4 round_to_int(F32x4 x) {
  return as<I32x4>(x + kRoundingBias) - std::bit_cast<int32_t>(kRoundingBias);
}

}  // namespace quant8::inline kernels::simd
