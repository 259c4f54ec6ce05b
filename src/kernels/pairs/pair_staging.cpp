#include "kernels/pairs/pair_staging.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// What the magnitudes of one sign in a lane may add up to. Weights reach -128 beside unsigned
// codes, and 255 beside signed ones, which must also fit a byte.
template <bool IsSigned>
constexpr int16_t kBudget = IsSigned ? 127 : 256;

// One depth step of a tile, as distances from the center. Unsigned codes have none below it.
struct Magnitudes {
  U8x16 above;
  U8x16 below;
};

// Takes as much of each pair as the budget allows.
template <bool IsSigned>
U8x16 take_within(I16x8 budget, U8x16& magnitudes) {
  const I16x8 first = as<I16x8>(magnitudes) & constant_16<255>;
  const auto second = as<I16x8>(as<U16x8>(magnitudes) >> 8);
  const I16x8 of_first = IsSigned ? __builtin_elementwise_min(first, budget) : first;
  const I16x8 of_second = __builtin_elementwise_min(second, budget - of_first);
  const auto taken = as<U8x16>(as<U16x8>(of_first) | as<U16x8>(of_second) << 8);
  magnitudes -= taken;
  return taken;
}

template <bool IsSigned>
[[gnu::always_inline]] inline void append_singles(Magnitudes rest, uint32_t weights, I16x8 budget,
                                                  SingleStep*& singles) {
  do {
    U8x16 codes = take_within<IsSigned>(budget, rest.above);
    if (IsSigned) codes -= take_within<IsSigned>(budget, rest.below);
    store(&singles->codes, codes);
    singles++->weights = weights;
  } while (is_any_set(as<I16x8>(rest.above | rest.below)));
}

// Sixteen bytes that are set, and then as many that aren't.
constexpr std::array<int8_t, 32> kMasks = {-1, -1, -1, -1, -1, -1, -1, -1,
                                           -1, -1, -1, -1, -1, -1, -1, -1};

// Starts the next tile where this one's steps end.
template <bool IsSigned>
[[gnu::always_inline]] inline void stage_tile(const StepSource& source,
                                              const std::byte* const* given, U8x16 centers,
                                              StagedTile* tile) {
  constexpr size_t kChunk = sizeof(U8x16);
  const auto rows = load<std::array<const std::byte*, kTileRows>>(given);
  const size_t length = source.segment_length;
  const U8x16 flips = U8x16{} + source.flip;
  const I16x8 budget = constant_16<kBudget<IsSigned>>;
  const auto magnitudes = [&](U32x4 step) -> Magnitudes {
    const auto digits = as<U8x16>(step);
    if (!IsSigned) return {digits, U8x16{}};
    return {subtract_saturating(digits, centers), subtract_saturating(centers, digits)};
  };
  DoubleStep* doubles = tile->doubles;
  SingleStep* singles = tile->singles;
  U32x4 sums{};
  uint32_t weights = 0;
  const auto append = [&](Magnitudes a, Magnitudes b) __attribute__((always_inline)) {
    const auto larger = [](I16x8 x, I16x8 y) { return __builtin_elementwise_max(x, y); };
    const I16x8 above[] = {add_pairs(a.above), add_pairs(b.above)};
    I16x8 pairs = larger(above[0], above[1]);
    I16x8 fours = above[0] + above[1];
    I16x8 total = fours;
    if (IsSigned) {
      const I16x8 below[] = {add_pairs(a.below), add_pairs(b.below)};
      pairs = larger(pairs, larger(below[0], below[1]));
      fours = larger(fours, below[0] + below[1]);
      total -= below[0] + below[1];
    }
    sums += as<U32x4>(dot(total, constant_16<1>));
    if (is_any_set(pairs > budget)) {
      append_singles<IsSigned>(a, weights, budget, singles);
      append_singles<IsSigned>(b, weights + kStepWeightBytes, budget, singles);
    } else {
      // Which list takes them can't be predicted, so both get them and one advances.
      const U8x16 first = a.above - a.below;
      const U8x16 second = b.above - b.below;
      store(&doubles->codes[0], first);
      store(&doubles->codes[1], second);
      store(&singles[0].codes, first);
      store(&singles[1].codes, second);
      doubles->weights = singles[0].weights = weights;
      singles[1].weights = weights + kStepWeightBytes;
      const size_t apart = is_any_set(fours > budget) ? 1 : 0;
      doubles += 1 - apart;
      singles += 2 * apart;
    }
    weights += 2 * kStepWeightBytes;
  };
  for (const size_t offset : source.segment_offsets) {
    for (size_t done = 0; done < length; done += kChunk) {
      const auto row = [&](size_t r) {
        return as<U32x4>(load<U8x16>(rows[r] + offset + done) ^ flips);
      };
      auto steps = transposed(std::array{row(0), row(1), row(2), row(3)});
      const size_t left = length - done;
      if (left < kChunk) {
#pragma GCC unroll 4
        for (size_t i = 0; i < steps.size(); ++i) {
          const auto inside = as<U32x4>(load_splat_32(&kMasks[kChunk - left + i * kStepDepth]));
          steps[i] = (steps[i] & inside) | (as<U32x4>(centers) & ~inside);
        }
      }
      append(magnitudes(steps[0]), magnitudes(steps[1]));
      if (left > 2 * kStepDepth) append(magnitudes(steps[2]), magnitudes(steps[3]));
    }
  }
  store(&tile->starts, sums * static_cast<uint32_t>(-source.weight_offset));
  store(&tile->sums, sums);
  tile[1].doubles = doubles;
  tile[1].singles = singles;
}

template <bool IsSigned>
[[gnu::noinline]] size_t stage(const StepSource source, StagedTile* tile, const SingleStep* full) {
  size_t done = 0;
  for (; done < source.rows.size() && tile->singles <= full; done += kTileRows, ++tile) {
    const size_t center = std::min(done, source.centers.size() - kTileRows);
    const U32x4 centers = IsSigned ? load<U32x4>(&source.centers[center]) * 0x1010101 : U32x4{};
    stage_tile<IsSigned>(source, &source.rows[done], as<U8x16>(centers), tile);
  }
  return done;
}

}  // namespace

size_t stage_steps(const StepSource& source, StagedTile* tiles, const SingleStep* full) {
  return (source.is_signed ? stage<true> : stage<false>)(source, tiles, full);
}

}  // namespace quant8::inline kernels
