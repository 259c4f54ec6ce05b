#pragma once

// The loops of Winograd's and Strassen's algorithms: from codes to factors, from factors to
// products, and from those to sums.
//
// A tile is the rows that an algorithm takes together, and a block is its panels. Tiles go through
// the loops in groups.

#include "kernels/gemm/epilogue.h"

namespace quant8::inline kernels {

inline constexpr size_t kGroupTiles = 4;
inline constexpr size_t kMostTileReads = 36;
inline constexpr size_t kMostBlockPanels = 4;
inline constexpr size_t kMostTileSums = 16;  // rows times panels
inline constexpr size_t kMostProducts = 49;

// Left factors lie by product, by pair of depths, and then by tile. They are made this much depth
// at a time.
inline constexpr size_t kDepthChunk = simd::kGroup;

// How many vectors apart the factors of two products lie. It is an odd number of cache lines, or
// the transforms' stores would all compete for one set of the cache.
inline size_t factor_stride(size_t vectors) { return (divide_up(vectors, 4) | 1) * 4; }
inline size_t left_stride(size_t depth) {
  return factor_stride(divide_up(depth, kDepthChunk) * kGroupTiles);
}

// Writes a factor of each product in turn.
template <class V>
auto factor_writer(V* next, size_t stride) {
  return [next, stride](size_t /*product*/, V factor) mutable {
    *next = factor;
    next += stride;
    // The barrier stops the compiler from keeping an address for each product, which would spill.
    __asm__("" : "+r"(next));
  };
}

using TileReads = std::array<const uint8_t*, kMostTileReads>;
using GroupSums = std::array<PanelSums, kGroupTiles>;

struct BlockOfPanels {
  std::array<const int8_t*, kMostBlockPanels> panels;
  // Of four columns each, as the panels hold them once unfolded.
  std::array<std::array<simd::I16x8, 2>, kMostBlockPanels> zero_points;
  size_t taps =
      0;  // that are left of a line's filter. Any more that the algorithm takes are zeros.
};

// What the rows of a tile are.
enum class Tiling : uint8_t {
  kRows,     // of a matrix
  kSquares,  // windows of 3 by 3 taps
  kLines,    // windows along one axis, a dilation apart, whose taps are taken kLineTaps at a time
};

inline constexpr size_t kLineTaps = 4;

// The transforms write `depth` of each product's factors, and products lie `stride` apart.
struct BilinearAlgorithm {
  std::string_view name;
  Tiling tiling;
  size_t tile_side;  // how many rows a tile has along an axis
  int extra_bits;    // that its sums have, until they are scaled back
  size_t block_panels;
  size_t products;
  // `flip` turns signed codes into digits.
  void (*transform_left)(const TileReads* group, uint8_t flip, size_t depth, size_t stride,
                         simd::I16x8* factors);
  void (*transform_right)(const BlockOfPanels& block, size_t depth, size_t stride,
                          simd::I16x8* factors);
  // The sums lie by panel, by tile, and then by row.
  void (*combine)(const GroupSums* products, PanelSums* sums);

  size_t tile_rows() const {
    return tiling == Tiling::kSquares ? tile_side * tile_side : tile_side;
  }
};

std::span<const BilinearAlgorithm> winograd_and_strassen();

void multiply_factors(const simd::I16x8* left, const simd::I16x8* right, size_t depth, size_t count,
                      GroupSums* products);

}  // namespace quant8::inline kernels
