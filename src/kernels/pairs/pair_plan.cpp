#include "kernels/pairs/pair_plan.h"

namespace quant8::inline kernels {
namespace {

// What a tile's double step becomes, on average.
struct StepShares {
  double doubles = 1;
  double singles = 0;
  double wides = 0;
  double mean_code = 0;  // as staged
};

// Judges by tiles from all over the image.
StepShares sample_steps(const LeftOperand& left, size_t segment_length,
                        std::optional<uint8_t> center) {
  constexpr size_t kTiles = 24;
  constexpr size_t kMostSteps = 8;
  const Window& window = left.window;
  const size_t pixels = window.y.input * window.x.input;
  const size_t size = (pixels - 1) * window.pixel_stride + window.channels;
  const size_t length = std::min({segment_length, kMostSteps * kStepDepth, size});
  const size_t places = std::max(window.channels, length) - length + 1;
  std::array<const std::byte*, kTiles * kTileRows> rows;
  std::array<uint32_t, rows.size()> centers;
  for (size_t i = 0; i < rows.size(); ++i) {
    // Steps of the golden ratio spread evenly, and fall in with no width of an image.
    const auto tile = static_cast<uint32_t>(i / kTileRows + 1);
    const auto first = static_cast<size_t>(uint64_t{tile * 0x9e3779b9} * pixels >> 32);
    const size_t pixel = std::min(first + i % kTileRows, pixels - 1);
    const size_t start = pixel * window.pixel_stride + tile * length % places;
    rows[i] = static_cast<const std::byte*>(left.data) + std::min(start, size - length);
    centers[i] = center_of(left, center, pixel);
  }
  DoubleStep doubles[kTiles * kMostSteps / 2];
  SingleStep singles[kTiles * kMostSteps];
  WideStep wides[kTiles * kMostSteps];
  StagedTile tiles[kTiles + 1];
  tiles[0].steps = {doubles, singles, wides};
  const size_t no_offset = 0;
  stage_steps({rows, {&no_offset, 1}, length, flip_of(left), center.has_value(), centers}, tiles);
  int32_t sum = 0;
  for (const StagedTile& tile : std::span(tiles, kTiles))
    sum += static_cast<int32_t>(tile.sums[0] + tile.sums[1] + tile.sums[2] + tile.sums[3]);
  const auto total = static_cast<double>(kTiles * doubles_per_segment(length));
  const StepLists ends = tiles[kTiles].steps;
  return {static_cast<double>(ends.doubles - doubles) / total,
          static_cast<double>(ends.singles - singles) / total,
          static_cast<double>(ends.wides - wides) / total,
          sum / static_cast<double>(rows.size() * length)};
}

// Costs are in cycles, as measured on x86-64, and leave out the epilogue as Winograd's do.
constexpr double kDoubleCost = 14.3;  // of a tile against a panel
constexpr double kSingleCost = 8.8;
constexpr double kWideCost = 12.5;
constexpr double kStagingCost = 5;  // of a tile's double step, beyond what widening it would take
constexpr double kMispredictionCost = 40;
constexpr double kNarrowingCost = 7;
constexpr double kSamplingCost = 3000;

double cost_of(const Window& window, const PackedMatrix& right, StepShares shares) {
  const size_t rows = window.y.output * window.x.output;
  const auto tiles = static_cast<double>(divide_up(rows, kTileRows));
  const auto panels = static_cast<double>(panel_count(right.columns));
  const auto narrowings = static_cast<double>(divide_up(rows, staged_row_count(right)));
  const double multiplying =
      shares.doubles * kDoubleCost + shares.singles * kSingleCost + shares.wides * kWideCost;
  const double staging = kStagingCost + std::min(shares.wides, 0.5) * kMispredictionCost;
  return static_cast<double>(double_count(right)) *
         (tiles * (panels * multiplying + staging) + panels * narrowings * kNarrowingCost);
}

}  // namespace

std::optional<PairPlan> plan_pairs(const PairLoops* loops, const LeftOperand& left,
                                   const PackedMatrix& right, double cycles) {
  const Window& window = left.window;
  if (loops == nullptr || cycles <= kSamplingCost || !is_8_bit(left.dtype) || right.segments == 0 ||
      window.y.output * window.x.output < 2 * kTileRows || window.y.input * window.x.input == 0 ||
      cost_of(window, right, {}) + kSamplingCost >= cycles) {
    return std::nullopt;
  }
  // From here, four codes have more room above a center than above the lowest code.
  constexpr uint8_t kLeastCenter = 32;
  std::optional<uint8_t> center;
  if (zero_digit(left, 0) >= kLeastCenter) center = zero_digit(left, 0);
  StepShares shares = sample_steps(left, right.segment_length, center);
  // Codes may gather far from their zero point, as after a MaxPool.
  if (const double offset = shares.mean_code;
      shares.doubles < 0.5 && std::abs(offset) >= kLeastCenter) {
    const auto mean = static_cast<uint8_t>(std::clamp(center.value_or(0) + offset, 0.0, 255.0));
    const StepShares centered = sample_steps(left, right.segment_length, mean);
    if (cost_of(window, right, centered) < cost_of(window, right, shares)) {
      center = mean;
      shares = centered;
    }
  }
  if (cost_of(window, right, shares) >= cycles) return std::nullopt;
  return PairPlan{loops, center, shares.doubles > 0.85};
}

}  // namespace quant8::inline kernels
