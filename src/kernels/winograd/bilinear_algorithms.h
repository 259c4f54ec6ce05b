#pragma once

// Bilinear algorithms get a block of sums from fewer products than the plain one takes. Each maps
// the left values and the right values to factors, and the factors' products to sums. They never
// round, so in integers they are exact, and sums that wrap on the way come back.

#include <array>
#include <cstddef>
#include <cstdint>

namespace quant8::inline kernels::bilinear {

template <class V, size_t Count>
using Values = std::array<V, Count>;

// Two by two matrices, row by row, in 7 products for 8. This is Winograd's form of it, which has
// the fewest additions. A factor is at most 4 times the largest value.
struct Strassen {
  static constexpr size_t kLeft = 4, kRight = 4, kProducts = 7;

  template <class V>
  static Values<V, 7> left(const Values<V, 4>& a) {
    const V bottom = a[2] + a[3];
    const V three = bottom - a[0];
    return {a[0], a[1], a[1] - three, a[3], bottom, three, a[0] - a[2]};
  }

  template <class V>
  static Values<V, 7> right(const Values<V, 4>& b) {
    const V top = b[1] - b[0];
    const V three = b[3] - top;
    return {b[0], b[2], b[3], three - b[2], top, three, b[3] - b[1]};
  }

  template <class V>
  static Values<V, 4> sums(const Values<V, 7>& p) {
    const V shared = p[0] + p[5];
    const V bottom = shared + p[6];
    return {p[0] + p[1], shared + p[4] + p[2], bottom - p[3], bottom + p[4]};
  }
};

// Two neighbouring windows of 3 taps, in 4 products for 6. To stay in integers, the sums come out
// doubled. A factor is at most 3 times the largest value.
struct Winograd {
  static constexpr size_t kLeft = 4, kRight = 3, kProducts = 4;
  static constexpr int kExtraBits = 1;
  static constexpr uint32_t kOddScale = 1;

  template <class V>
  static Values<V, 4> left(const Values<V, 4>& a) {
    return {a[0] - a[2], a[1] + a[2], a[2] - a[1], a[1] - a[3]};
  }

  template <class V>
  static Values<V, 4> right(const Values<V, 3>& b) {
    const V ends = b[0] + b[2];
    return {b[0] + b[0], ends + b[1], ends - b[1], b[2] + b[2]};
  }

  template <class V>
  static Values<V, 2> sums(const Values<V, 4>& p) {
    return {p[0] + p[1] + p[2], p[1] - p[2] - p[3]};
  }
};

// Multiplying by this divides a multiple of `odd` by it, modulo 2^32.
consteval uint32_t inverse_of(uint32_t odd) {
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return inverse;
}

// Four neighbouring windows of 3 taps, in 6 products for 12: Winograd's F(4, 3), at the points 0,
// 1, -1, 2, -2 and infinity. The sums come out 24 times as large. A left factor is at most 10 times
// the largest value and a right one 7 times, so along both axes codes still fit 16 bits.
struct LongWinograd {
  static constexpr size_t kLeft = 6, kRight = 3, kProducts = 6;
  static constexpr int kExtraBits = 3;
  static constexpr uint32_t kOddScale = 3;

  template <class V>
  static Values<V, 6> left(const Values<V, 6>& a) {
    const V even = a[4] - (a[2] << 2);
    const V odd = a[3] - (a[1] << 2);
    const V far_even = a[4] - a[2];
    const V half_far_odd = a[3] - a[1];
    const V far_odd = half_far_odd + half_far_odd;
    return {far_even + ((a[0] - a[2]) << 2),
            even + odd,
            even - odd,
            far_even + far_odd,
            far_even - far_odd,
            a[5] - a[3] - (half_far_odd << 2)};
  }

  template <class V>
  static Values<V, 6> right(const Values<V, 3>& b) {
    const V ends = b[0] + b[2];
    const V far_ends = b[0] + (b[2] << 2);
    const V middle = b[1] + b[1];
    return {b[0], ends + b[1], ends - b[1], far_ends + middle, far_ends - middle, b[2]};
  }

  template <class V>
  static Values<V, 4> sums(const Values<V, 6>& p) {
    const V even = (p[1] + p[2]) << 2;
    const V odd = (p[1] - p[2]) << 2;
    const V far_even = p[3] + p[4];
    const V far_odd = p[3] - p[4];
    return {p[0] * 6 + far_even - even, (far_odd << 1) - odd, (far_even << 2) - even,
            (far_odd << 3) - odd + p[5] * 24};
  }
};

// Four neighbouring windows of 4 taps, in 7 products for 16: Winograd's F(4, 4), at the points 0,
// 1, -1, 2, -2, 1/2 and infinity. Its odd divisors have inverses, and for the even ones the sums
// come out 8 times as large. A factor is at most 30 times the largest value.
struct WinogradLine {
  static constexpr size_t kLeft = 7, kRight = 4, kProducts = 7;
  static constexpr int kExtraBits = 3;

  template <class V>
  static Values<V, 7> left(const Values<V, 7>& a) {
    const auto d = [&](size_t i) -> V { return a[i + 1] + a[i + 1] - a[i]; };
    // Of values two apart: the last, less 5 times the middle one, plus 4 times the first.
    const auto comb = [](V x, V y, V z) -> V { return z - y + ((x - y) << 2); };
    const V even = d(4) - (d(2) << 2);
    const V odd = d(3) - (d(1) << 2);
    const V far_even = d(4) - d(2);
    const V far_odd = (d(3) - d(1)) << 1;
    return {comb(d(0), d(2), d(4)), even + odd,         even - odd,
            far_even + far_odd,     far_even - far_odd, comb(a[1], a[3], a[5]),
            comb(d(1), d(3), d(5))};
  }

  template <class V>
  static Values<V, 7> right(const Values<V, 4>& b) {
    const V even = b[0] + b[2];
    const V odd = b[1] + b[3];
    const V far_even = b[0] + (b[2] << 2);
    const V far_odd = (b[1] << 1) + (b[3] << 3);
    const V half = (b[0] << 3) + (b[1] << 2) + (b[2] << 1) + b[3];
    return {b[0], even + odd, even - odd, far_even + far_odd, far_even - far_odd, half, b[3]};
  }

  template <class V>
  static Values<V, 4> sums(const Values<V, 7>& p) {
    // Each product is divided by its point's Lagrange denominator: -4, -6, 18, 72, -120, 90 and 2.
    const V one = p[1] * (0 - 4 * inverse_of(3));
    const V minus_one = p[2] * (4 * inverse_of(9));
    const V two = p[3] * inverse_of(9);
    const V minus_two = p[4] * (0 - inverse_of(15));
    const V half = p[5] * (4 * inverse_of(45));
    return {one + minus_one + two + minus_two + (half << 3) - (p[0] << 1),
            one - minus_one + ((two - minus_two) << 1) + (half << 2),
            one + minus_one + ((two + minus_two) << 2) + (half << 1),
            one - minus_one + ((two - minus_two) << 3) + half + (p[6] << 2)};
  }
};

// An algorithm by itself, with the interface of `Twice`. Its values are the grid's first column.
template <class Algorithm>
struct Once {
  static constexpr size_t kProducts = Algorithm::kProducts;

  template <size_t Count>
  [[gnu::always_inline]] static void map_line(const auto& map, const auto& read, auto&& write) {
    Values<decltype(read(0)), Count> line;
#pragma GCC unroll 7
    for (size_t i = 0; i < Count; ++i) line[i] = read(i);
    const auto results = map(line);
#pragma GCC unroll 7
    for (size_t i = 0; i < results.size(); ++i) write(i, results[i]);
  }

  static auto by_number(auto& by_grid) {
    return [&](size_t i, auto... x) { return by_grid(i, 0, x...); };
  }

  static void left(const auto& read, auto&& write) {
    map_line<Algorithm::kLeft>([](const auto& a) { return Algorithm::left(a); }, by_number(read),
                               write);
  }

  static void right(const auto& read, auto&& write) {
    map_line<Algorithm::kRight>([](const auto& b) { return Algorithm::right(b); }, by_number(read),
                                write);
  }

  static void sums(const auto& read, auto&& write) {
    map_line<kProducts>([](const auto& p) { return Algorithm::sums(p); }, read, by_number(write));
  }
};

// Applies `map` along both axes of the grid `read(i, j)`, and calls `write(i, j, value)`.
// A small grid stays in registers. A larger one can't, and loops over its lines are shorter.
template <size_t Side>
[[gnu::always_inline]] inline void map_grid(const auto& map, const auto& read, auto&& write) {
  using Line = Values<decltype(read(0, 0)), Side>;
  using Mapped = decltype(map(Line{}));
  constexpr int kUnrolled = Side <= 4 ? 7 : 1;
  Mapped rows[Side];
#pragma unroll kUnrolled
  for (size_t i = 0; i < Side; ++i) {
    Line row;
#pragma GCC unroll 7
    for (size_t j = 0; j < Side; ++j) row[j] = read(i, j);
    rows[i] = map(row);
  }
#pragma unroll kUnrolled
  for (size_t j = 0; j < std::tuple_size_v<Mapped>; ++j) {
    Line column;
#pragma GCC unroll 7
    for (size_t i = 0; i < Side; ++i) column[i] = rows[i][j];
    const Mapped results = map(column);
#pragma GCC unroll 7
    for (size_t i = 0; i < results.size(); ++i) write(i, j, results[i]);
  }
}

// An algorithm on blocks that are multiplied by the same algorithm. Products are numbered through
// both, in the order in which their factors are written.
template <class Algorithm>
struct Twice {
  static constexpr size_t kProducts = Algorithm::kProducts * Algorithm::kProducts;

  static auto by_grid(auto& by_number) {
    return [&](size_t i, size_t j, auto... x) {
      return by_number(j * Algorithm::kProducts + i, x...);
    };
  }

  static void left(const auto& read, auto&& write) {
    map_grid<Algorithm::kLeft>([](const auto& a) { return Algorithm::left(a); }, read,
                               by_grid(write));
  }

  static void right(const auto& read, auto&& write) {
    map_grid<Algorithm::kRight>([](const auto& b) { return Algorithm::right(b); }, read,
                                by_grid(write));
  }

  static void sums(const auto& read, auto&& write) {
    map_grid<Algorithm::kProducts>([](const auto& p) { return Algorithm::sums(p); }, by_grid(read),
                                   write);
  }
};

}  // namespace quant8::inline kernels::bilinear
