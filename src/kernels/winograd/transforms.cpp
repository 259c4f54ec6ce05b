#include "kernels/winograd/transforms.h"

#include "kernels/gemm/folded_weights.h"
#include "kernels/winograd/bilinear_algorithms.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// Where the value at (i, j) of an algorithm's grid lies: in which row or panel, and in which part
// of its depth.
struct Place {
  size_t index;
  size_t part;
};

struct MatrixLayout : bilinear::Twice<bilinear::Strassen> {
  static constexpr Tiling kTiling = Tiling::kRows;
  static constexpr size_t kSide = 4, kRows = 4, kPanels = 4;
  static constexpr int kExtraBits = 0;

  static size_t down(size_t i, size_t j) { return i / 2 * 2 + j / 2; }
  static size_t across(size_t i, size_t j) { return i % 2 * 2 + j % 2; }
  static Place left_place(size_t i, size_t j) { return {down(i, j), across(i, j)}; }
  static Place right_place(size_t i, size_t j) { return {across(i, j), down(i, j)}; }
  static size_t sum_index(size_t i, size_t j) {
    return across(i, j) * kGroupTiles * kRows + down(i, j);
  }
  static U32x4 without_odd_scale(U32x4 sum) { return sum; }
};

template <class Algorithm>
struct SquareLayout : bilinear::Twice<Algorithm> {
  static constexpr Tiling kTiling = Tiling::kSquares;
  static constexpr size_t kSide = Algorithm::kLeft - 2, kRows = kSide * kSide, kPanels = 1;
  static constexpr int kExtraBits = 2 * Algorithm::kExtraBits;

  static Place left_place(size_t y, size_t x) { return {Algorithm::kLeft * y + x, 0}; }
  static Place right_place(size_t y, size_t x) { return {0, 3 * y + x}; }
  static size_t sum_index(size_t y, size_t x) { return kSide * y + x; }
  static U32x4 without_odd_scale(U32x4 sum) {
    return sum * bilinear::inverse_of(Algorithm::kOddScale * Algorithm::kOddScale);
  }
};

struct LineLayout : bilinear::Once<bilinear::WinogradLine> {
  static constexpr Tiling kTiling = Tiling::kLines;
  static constexpr size_t kSide = 4, kRows = 4, kPanels = 1;
  static constexpr int kExtraBits = bilinear::WinogradLine::kExtraBits;

  static Place left_place(size_t i, size_t /*j*/) { return {i, 0}; }
  static Place right_place(size_t i, size_t /*j*/) { return {0, i}; }
  static size_t sum_index(size_t i, size_t /*j*/) { return i; }
  static U32x4 without_odd_scale(U32x4 sum) { return sum; }
};

// From a vector for each tile to one for each pair of depths.
void interleave_tiles(I16x8* factors, size_t chunks) {
#pragma GCC unroll 1
  for (; chunks > 0; --chunks, factors += kGroupTiles) {
    const auto tile = [&](size_t i) { return as<U32x4>(factors[i]); };
    const auto pairs = transposed(std::array{tile(0), tile(1), tile(2), tile(3)});
    for (size_t i = 0; i < kGroupTiles; ++i) factors[i] = as<I16x8>(pairs[i]);
  }
}

template <class Layout>
void transform_left(const TileReads* group, uint8_t flip, size_t depth, size_t stride,
                    I16x8* factors) {
  const I16x8 flips = I16x8{} + flip;
  for (size_t vector = 0; vector < divide_up(depth, kDepthChunk) * kGroupTiles; ++vector) {
    const TileReads& reads = group[vector % kGroupTiles];
    const size_t done = vector / kGroupTiles * kDepthChunk;
    Layout::left(
        [&](size_t i, size_t j) {
          const Place place = Layout::left_place(i, j);
          return load_widen(reads[place.index] + place.part * depth + done) ^ flips;
        },
        factor_writer(factors + vector, stride));
  }
  for (size_t product = 0; product < Layout::kProducts; ++product)
    interleave_tiles(factors + product * stride, divide_up(depth, kDepthChunk));
}

// A vector is two depths of four columns.
template <class Layout>
void transform_right(const BlockOfPanels& block, size_t depth, size_t stride, I16x8* factors) {
  for (size_t done = 0; done < depth; done += 2) {
    const auto transform_half = [&](size_t half, const auto& columns_of) {
      Layout::right(
          [&](size_t i, size_t j) -> I16x8 {
            const auto [panel, part] = Layout::right_place(i, j);
            if (Layout::kTiling == Tiling::kLines && part >= block.taps) return I16x8{};
            return columns_of(load<I16x8>(block.panels[panel] + (part * depth + done) * kGroup)) -
                   block.zero_points[panel][half];
          },
          factor_writer(factors + done + half, stride));
    };
    transform_half(0, [](I16x8 step) { return folded::low_columns(step); });
    transform_half(1, [](I16x8 step) { return folded::high_columns(step); });
  }
}

template <class Layout>
void combine(const GroupSums* products, PanelSums* sums) {
#pragma GCC unroll 1
  for (size_t vector = 0; vector < 2 * kGroupTiles; ++vector) {
    const size_t tile = vector / 2;
    const size_t half = vector % 2;
    Layout::sums([&](size_t product) { return products[product][tile][half]; },
                 [&](size_t i, size_t j, U32x4 sum) {
                   sums[tile * Layout::kRows + Layout::sum_index(i, j)][half] =
                       as<U32x4>(as<I32x4>(Layout::without_odd_scale(sum)) >> Layout::kExtraBits);
                 });
  }
}

template <class Layout>
constexpr BilinearAlgorithm make(std::string_view name) {
  return {name,
          Layout::kTiling,
          Layout::kSide,
          Layout::kExtraBits,
          Layout::kPanels,
          Layout::kProducts,
          transform_left<Layout>,
          transform_right<Layout>,
          combine<Layout>};
}

constexpr std::array kAlgorithms = {make<SquareLayout<bilinear::Winograd>>("winograd"),
                                    make<SquareLayout<bilinear::LongWinograd>>("winograd-4x4"),
                                    make<LineLayout>("winograd-1d"),
                                    make<MatrixLayout>("strassen")};

}  // namespace

std::span<const BilinearAlgorithm> winograd_and_strassen() { return kAlgorithms; }

[[gnu::noinline]] void multiply_factors(const I16x8* left, const I16x8* right, size_t depth,
                                        size_t count, GroupSums* products) {
  constexpr std::integral_constant<size_t, kGroupTiles> kTiles;
  for (GroupSums& result : std::span(products, count)) {
    GroupSums sums{};
    const I16x8* end = right + depth;
    const auto* pairs = reinterpret_cast<const uint32_t*>(left);
    do {
      const I16x8 low = right[0];
      const I16x8 high = right[1];
      microkernel::unroll(kTiles, [&](size_t tile) {
        const auto pair = as<I16x8>(load_splat_32(pairs + tile));
        sums[tile][0] += as<U32x4>(dot(pair, low));
        sums[tile][1] += as<U32x4>(dot(pair, high));
      });
      pairs += kGroupTiles;
      right += 2;
    } while (right != end);
    microkernel::unroll(kTiles, [&](size_t tile) {
      result[tile][0] = sums[tile][0];
      result[tile][1] = sums[tile][1];
    });
    left += left_stride(depth);
    right += factor_stride(depth) - depth;
  }
}

}  // namespace quant8::inline kernels
