#include "kernels/pairs/pair_staging.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// What the magnitudes of one sign in a lane may add up to. Weights reach -128 beside unsigned
// codes, and 255 beside signed ones, which must also fit a byte.
template <bool IsSigned>
constexpr int16_t kBudget = IsSigned ? 127 : 256;

// One depth step of a tile, with the sums of its pairs' distances above and below the center.
struct Step {
  U8x16 digits;
  I16x8 above;
  I16x8 below;
};

I16x8 larger(I16x8 a, I16x8 b) { return __builtin_elementwise_max(a, b); }

// Sixteen bytes that are set, and then as many that aren't.
constexpr std::array<int8_t, 32> kMasks = {-1, -1, -1, -1, -1, -1, -1, -1,
                                           -1, -1, -1, -1, -1, -1, -1, -1};

// Starts the next tile where this one's steps end.
template <bool IsSigned>
[[gnu::always_inline]] inline void stage_tile(const StepSource& source,
                                              const std::byte* const* given, U8x16 centers,
                                              StagedTile* tile) {
  constexpr size_t kChunk = sizeof(U8x16);
  const std::array rows = {given[0], given[1], given[2], given[3]};
  const size_t length = source.segment_length;
  const U8x16 flips = U8x16{} + source.flip;
  const I16x8 budget = constant_16<kBudget<IsSigned>>;
  const auto measured = [&](U32x4 step) -> Step {
    const auto digits = as<U8x16>(step);
    if (!IsSigned) return {digits, add_pairs(digits), I16x8{}};
    return {digits, add_pairs(subtract_saturating(digits, centers)),
            add_pairs(subtract_saturating(centers, digits))};
  };
  const auto are_over = [&](I16x8 above, I16x8 below) {
    return is_any_set((IsSigned ? larger(above, below) : above) > budget);
  };
  auto [doubles, singles, wides] = tile->steps;
  const auto append_alone = [&](const Step& step, uint32_t weights) __attribute__((always_inline)) {
    const auto digits = as<U16x8>(step.digits);
    const U16x8 center = as<U16x8>(centers) >> 8;
    store(&wides->codes[0], (digits & as<U16x8>(constant_16<255>)) - center);
    store(&wides->codes[1], (digits >> 8) - center);
    store(&singles->codes, step.digits - centers);
    wides->weights = singles->weights = weights;
    const size_t is_wide = are_over(step.above, step.below) ? 1 : 0;
    wides += is_wide;
    singles += 1 - is_wide;
  };
  const size_t is_mixed = source.expects_doubles ? 0 : 1;
  U32x4 sums{};
  uint32_t weights = 0;
  // Where a branch couldn't predict which list takes a step, two get it and one advances.
  const auto append = [&](const Step& a, const Step& b) __attribute__((always_inline)) {
    sums += as<U32x4>(dot(a.above + b.above - (a.below + b.below), constant_16<1>));
    store(&doubles->codes[0], a.digits - centers);
    store(&doubles->codes[1], b.digits - centers);
    doubles->weights = weights;
    const size_t are_apart = are_over(a.above + b.above, a.below + b.below) ? 1 : 0;
    if ((are_apart | is_mixed) == 0) {
      ++doubles;
    } else if (are_over(larger(a.above, b.above), larger(a.below, b.below))) {
      append_alone(a, weights);
      append_alone(b, weights + kStepWeightBytes);
    } else {
      store(&singles[0].codes, a.digits - centers);
      store(&singles[1].codes, b.digits - centers);
      singles[0].weights = weights;
      singles[1].weights = weights + kStepWeightBytes;
      doubles += 1 - are_apart;
      singles += 2 * are_apart;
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
      append(measured(steps[0]), measured(steps[1]));
      if (left > 2 * kStepDepth) append(measured(steps[2]), measured(steps[3]));
    }
  }
  store(&tile->starts, sums * static_cast<uint32_t>(-source.weight_offset));
  store(&tile->sums, sums);
  tile[1].steps = {doubles, singles, wides};
}

template <bool IsSigned>
[[gnu::noinline]] void stage(const StepSource source, StagedTile* tile) {
  for (size_t first = 0; first < source.rows.size(); first += kTileRows, ++tile) {
    const size_t center = std::min(first, source.centers.size() - kTileRows);
    const U32x4 centers = IsSigned ? load<U32x4>(&source.centers[center]) * 0x1010101 : U32x4{};
    stage_tile<IsSigned>(source, &source.rows[first], as<U8x16>(centers), tile);
  }
}

}  // namespace

void stage_steps(const StepSource& source, StagedTile* tiles) {
  (source.is_signed ? stage<true> : stage<false>)(source, tiles);
}

}  // namespace quant8::inline kernels
