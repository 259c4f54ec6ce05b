#include "kernels/winograd/winograd_strassen.h"

#include <utility>

#include "base/parallel.h"
#include "kernels/gemm/digits.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/folded_weights.h"
#include "kernels/winograd/digit_images.h"
#include "kernels/winograd/square_tile.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// A band of left factors should stay in the L2 cache, but each band transforms the weights again.
constexpr size_t kBandBytes = 192 * 1024;
constexpr size_t kLeastBandGroups = 12;
constexpr size_t kMostGroupBytes = 400 * 1024;

constexpr size_t kLeastDotChannels = 32;

// Of a tile that isn't a square.
constexpr size_t kLineRows = 4;

size_t row_count(const Window& window) { return window.y.output * window.x.output; }

bool is_pointwise(const WindowAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && !axis.reads_padding() && axis.input == axis.output;
}

bool fits(const BilinearAlgorithm& algorithm, const LeftOperand& left, const PackedMatrix& right) {
  const Window& window = left.window;
  if (window.channels == 0 || window.channels % (2 * algorithm.block_panels) != 0) return false;
  // A dot product is over twice as fast as widening. Only squares save more, on deep enough sums.
  if (right.kernel->is_vnni() && (algorithm.tiling != Tiling::kSquares ||
                                  window.channels % 4 != 0 || window.channels < kLeastDotChannels))
    return false;
  // Winograd's sums are scaled up, as they would be for codes of more bits.
  if (algorithm.extra_bits > 0 && !sums_fit(right, {}, 8 + algorithm.extra_bits)) return false;
  if (algorithm.tiling == Tiling::kSquares) return has_square_tiles(window, algorithm.tile_side);
  // Only squares save enough to make up for two digits.
  if (!is_8_bit(left.dtype) || !is_pointwise(window.x)) return false;
  if (algorithm.tiling == Tiling::kRows) return is_pointwise(window.y);
  return window.y.stride == 1 && window.y.output / algorithm.tile_side >= window.y.dilation &&
         window.channels % kDepthChunk == 0;
}

// How many pixels lie between the taps of a line, and between the windows of its tiles.
size_t line_spacing(const Window& window) { return window.y.dilation * window.x.output; }

size_t tile_count(const BilinearAlgorithm& algorithm, const Window& window) {
  if (algorithm.tiling == Tiling::kSquares) return square_count(window, algorithm.tile_side);
  const size_t spacing = algorithm.tiling == Tiling::kLines ? line_spacing(window) : 1;
  return divide_up(row_count(window), algorithm.tile_side * spacing) * spacing;
}

// How a product is cut up. What doesn't divide evenly is filled with repeats.
struct Cuts {
  size_t tap_sets;  // a line's lie one after another in the depth
  size_t depth;
  size_t tiles;  // one for each digit of the codes
  size_t groups;
  size_t blocks;
  size_t group_vectors;
  size_t bands;

  Cuts(const BilinearAlgorithm& algorithm, const LeftOperand& left, size_t columns)
      : tap_sets(algorithm.tiling == Tiling::kLines ? divide_up(left.window.y.taps, kLineTaps) : 1),
        depth(tap_sets * left.window.channels / algorithm.block_panels),
        tiles(tile_count(algorithm, left.window) * digit_count(left.dtype)),
        groups(divide_up(tiles, kGroupTiles)),
        blocks(divide_up(panel_count(columns), algorithm.block_panels)),
        group_vectors(algorithm.products * left_stride(depth)),
        bands(divide_up(groups,
                        std::max(kBandBytes / sizeof(I16x8) / group_vectors, kLeastBandGroups))) {}
};

// Costs are in cycles, as measured on x86-64. Both ways share the epilogue, so it isn't
// counted.
constexpr double kDepthCost = 2.6;  // of four rows or tiles against a panel
constexpr double kDotDepthCost = 1.12;
constexpr double kLoopCost = 4;
constexpr double kCombineCost = 11;
constexpr double kFactorCost = 2.3;
constexpr double kTileCost = 120;

double plain_cost(const Window& window, const PackedMatrix& right) {
  const auto depth = static_cast<double>(window.channels * window.taps());
  const auto groups = static_cast<double>(divide_up(row_count(window), kTileRows));
  const double per_panel = right.kernel->is_vnni()
                               ? groups * (depth * kDotDepthCost + kLoopCost)
                               : groups * (depth * kDepthCost + kLoopCost) + depth;
  return static_cast<double>(panel_count(right.columns)) * per_panel;
}

double cost_of(const BilinearAlgorithm& algorithm, const Cuts& cuts) {
  const auto [tap_sets, depth, tiles, groups, blocks, group_vectors, bands] = cuts;
  const auto times = [](uint64_t a, uint64_t b) { return static_cast<double>(a * b); };
  const double factors =
      times(groups, group_vectors) + times(blocks, algorithm.products) * times(bands, depth);
  const double per_product = static_cast<double>(depth) * kDepthCost + kLoopCost + kCombineCost;
  return times(blocks, uint64_t{groups} * algorithm.products) * per_product +
         factors * kFactorCost + static_cast<double>(tiles) * kTileCost;
}

class BilinearGemm {
 public:
  BilinearGemm(const BilinearAlgorithm& algorithm, const LeftOperand& left,
               const PackedMatrix& right, const GemmOutput& output, Scratch::Frame& frame)
      : context_(finish_context(left, output)),
        algorithm_(algorithm),
        left_(left),
        right_(right),
        output_(output),
        cuts_(algorithm, left, right.columns),
        band_groups_(divide_up(cuts_.groups, cuts_.bands)),
        digits_(left, frame),
        // The zero point of 16-bit codes is taken off when their digits are joined.
        column_terms_(column_terms(left, digits_.count() == 1 ? digits_.zero_point(0) : 0, right,
                                   right.planes[0], output, frame)),
        left_factors_(frame, uint64_t{band_groups_} * cuts_.group_vectors),
        right_factors_(frame, uint64_t{algorithm.products} * factor_stride(cuts_.depth)),
        targets_(frame, band_groups_ * group_rows_),
        held_band_(frame, 1) {
    if (has_row_parameters(left, output)) row_terms_ = {frame, band_groups_ * group_rows_};
    if (!right.kernel->is_folded()) folded_panel_ = {frame, right.panel_size()};
    for (size_t thread = 0; thread < thread_count(); ++thread) *held_band_[thread] = cuts_.bands;
  }

  void run() const {
    const size_t tasks = task_count(uint64_t{row_count(left_.window)} * right_.panel_size() *
                                    panel_count(right_.columns));
    const size_t strips = std::min(divide_up(tasks, cuts_.bands), cuts_.blocks);
    parallel_for(cuts_.bands * strips, [&](size_t task, size_t thread) {
      const size_t strip = task % strips;
      multiply(task / strips, strip * cuts_.blocks / strips, (strip + 1) * cuts_.blocks / strips,
               thread);
    });
  }

 private:
  const uint8_t* source(size_t pixel) const {
    return digits_.image(0) + pixel * digits_.pixel_stride();
  }

  std::byte* target(size_t row) const {
    return static_cast<std::byte*>(output_.data) + row * row_bytes_;
  }

  void locate_rows(size_t tile, TileReads& reads, std::byte** targets) const {
    for (size_t i = 0; i < kLineRows; ++i) {
      const size_t row = std::min(tile * kLineRows + i, row_count(left_.window) - 1);
      reads[i] = source(row);
      targets[i] = target(row);
    }
  }

  void locate_windows(size_t tile, TileReads& reads, std::byte** targets) const {
    const size_t side = algorithm_.tile_side;
    const size_t digit = tile % digits_.count();
    const SquareTile square(left_.window, side, tile / digits_.count());
    square.locate_reads(digits_.image(digit), digits_.pixel_stride(), digits_.padding(digit),
                        reads);
    for (size_t y = 0; y < side; ++y) {
      for (size_t x = 0; x < side; ++x) *targets++ = target(square.output_row(y, x));
    }
  }

  void locate_line(size_t tile, size_t tap_set, TileReads& reads, std::byte** targets) const {
    const Window& window = left_.window;
    const size_t spacing = line_spacing(window);
    const size_t span = kLineRows * spacing;
    const size_t first = std::min(tile / spacing * span, row_count(window) - span) + tile % spacing;
    for (size_t i = 0; i < kLineRows + kLineTaps - 1; ++i) {
      // It wraps before the image.
      const uint64_t pixel = first + uint64_t{tap_set * kLineTaps + i} * spacing -
                             uint64_t{window.y.pad_before} * window.x.input;
      reads[i] = pixel < window.y.input * window.x.input ? source(static_cast<size_t>(pixel))
                                                         : digits_.padding(0);
    }
    for (size_t i = 0; i < kLineRows; ++i) targets[i] = target(first + i * spacing);
  }

  void transform_group(size_t group, std::byte** targets, I16x8* factors) const {
    const size_t depth = cuts_.depth / cuts_.tap_sets;
    for (size_t tap_set = 0; tap_set < cuts_.tap_sets; ++tap_set) {
      TileReads reads[kGroupTiles];
#pragma GCC unroll 1
      for (size_t i = 0; i < kGroupTiles; ++i) {
        size_t tile = group * kGroupTiles + i;
        while (tile >= cuts_.tiles) tile -= digits_.count();
        std::byte** rows = targets + i * algorithm_.tile_rows();
        switch (algorithm_.tiling) {
          case Tiling::kRows: locate_rows(tile, reads[i], rows); break;
          case Tiling::kSquares: locate_windows(tile, reads[i], rows); break;
          default: locate_line(tile, tap_set, reads[i], rows);
        }
      }
      algorithm_.transform_left(reads, digits_.flip(), depth, left_stride(cuts_.depth),
                                factors + tap_set * depth / kDepthChunk * kGroupTiles);
    }
  }

  void transform_band(size_t first_group, size_t groups, size_t thread) const {
    for (size_t i = 0; i < groups; ++i) {
      transform_group(first_group + i, targets_[thread] + i * group_rows_,
                      left_factors_[thread] + i * cuts_.group_vectors);
    }
    for (size_t i = 0; row_terms_ && i < groups * group_rows_; ++i) {
      const size_t row = static_cast<size_t>(targets_[thread][i] - target(0)) / row_bytes_;
      row_terms_[thread][i] = row_scaling(context_, left_, output_, row);
    }
  }

  size_t panel_of(size_t block, size_t i) const {
    return std::min(block * algorithm_.block_panels + i, panel_count(right_.columns) - 1);
  }

  void transform_block(size_t block, size_t thread) const {
    BlockOfPanels panels;
    for (size_t i = 0; i < algorithm_.block_panels; ++i) {
      const size_t panel = panel_of(block, i);
      panels.panels[i] = reinterpret_cast<const int8_t*>(right_.planes[0].panels.data()) +
                         panel * right_.panel_size();
      if (folded_panel_) {
        folded::fold_dot_panel(panels.panels[i], right_.panel_size(), folded_panel_[thread]);
        panels.panels[i] = folded_panel_[thread];
      }
      for (size_t half = 0; half < 2; ++half) {
        const U32x4 zero_points = column_terms_[panel].zero_point[half];
        panels.zero_points[i][half] = as<I16x8>(zero_points << 16 | (zero_points & 0xffff));
      }
      panels.zero_points[i][0] += folded::kLowOffset;
    }
    const size_t depth = cuts_.depth / cuts_.tap_sets;
    for (size_t tap_set = 0; tap_set < cuts_.tap_sets; ++tap_set) {
      if (tap_set > 0) panels.panels[0] += kLineTaps * depth * kPanelColumns;
      panels.taps = left_.window.y.taps - tap_set * kLineTaps;
      algorithm_.transform_right(panels, depth, factor_stride(cuts_.depth),
                                 right_factors_[thread] + tap_set * depth);
    }
  }

  void finish(const ColumnTerms& columns, PanelSums* sums, size_t group, size_t thread) const {
    std::byte* const* targets = targets_[thread] + group * group_rows_;
    const RowTerms* terms = row_terms_ ? row_terms_[thread] + group * group_rows_ : nullptr;
    if (digits_.count() == 1)
      return finish_sums(context_, columns, sums, {targets, group_rows_}, terms);
    const size_t rows = algorithm_.tile_rows();
    for (size_t first = 0; first < group_rows_; first += 2 * rows) {
      Floats totals[kMostTileSums];
      digits_.join(columns, sums + first, sums + first + rows, {totals, rows});
      finish_totals(context_, columns, totals, {targets + first, rows},
                    terms != nullptr ? terms + first : nullptr);
    }
  }

  void multiply(size_t band, size_t first_block, size_t last_block, size_t thread) const {
    const auto start_of = [&](uint64_t i) {
      return static_cast<size_t>(i * cuts_.groups / cuts_.bands);
    };
    const size_t groups = start_of(band + 1) - start_of(band);
    if (std::exchange(*held_band_[thread], band) != band)
      transform_band(start_of(band), groups, thread);
    for (size_t block = first_block; block < last_block; ++block) {
      transform_block(block, thread);
      for (size_t group = 0; group < groups; ++group) {
        GroupSums products[kMostProducts];
        PanelSums sums[kGroupTiles * kMostTileSums];
        multiply_factors(left_factors_[thread] + group * cuts_.group_vectors,
                         right_factors_[thread], cuts_.depth, algorithm_.products, products);
        algorithm_.combine(products, sums);
        for (size_t i = 0; i < algorithm_.block_panels; ++i)
          finish(column_terms_[panel_of(block, i)], sums + i * group_rows_, group, thread);
      }
    }
  }

  TileContext context_;
  const BilinearAlgorithm& algorithm_;
  const LeftOperand& left_;
  const PackedMatrix& right_;
  const GemmOutput& output_;
  size_t row_bytes_ = output_.row_stride * size_of(output_.dtype);
  Cuts cuts_;
  size_t band_groups_;
  size_t group_rows_ = kGroupTiles * algorithm_.tile_rows();
  DigitImages digits_;
  const ColumnTerms* column_terms_;
  PerThread<I16x8> left_factors_;
  PerThread<I16x8> right_factors_;
  PerThread<int8_t> folded_panel_;  // for a dot product's weights, whose blocks are one panel
  PerThread<std::byte*> targets_;
  PerThread<RowTerms> row_terms_;  // for each target, if rows are scaled differently
  PerThread<size_t> held_band_;    // the one that the left factors are of
};

}  // namespace

BilinearChoice choose_winograd_or_strassen(const LeftOperand& left, const PackedMatrix& right,
                                           const GemmOutput& output) {
  const Microkernel& kernel = *right.kernel;
  if (!(kernel.is_folded() || kernel.is_vnni()) || right.planes.size() > 1 ||
      !right.slices.empty() || right.columns < kPanelColumns) {
    return {};
  }
  const bool is_one_pass =
      is_8_bit(left.dtype) || (kernel.takes_whole_codes() && sums_fit(right, output, 16));
  BilinearChoice best = {nullptr, (is_one_pass ? 1 : 2) * plain_cost(left.window, right)};
  if (has_row_offsets(left, output)) return best;
  for (const BilinearAlgorithm& algorithm : winograd_and_strassen()) {
    if (!fits(algorithm, left, right)) continue;
    const Cuts cuts(algorithm, left, right.columns);
    const double cost = cost_of(algorithm, cuts);
    if (cost < best.cycles && cuts.group_vectors <= kMostGroupBytes / sizeof(I16x8))
      best = {&algorithm, cost};
  }
  return best;
}

void winograd_strassen_gemm(const BilinearAlgorithm& algorithm, const LeftOperand& left,
                            const PackedMatrix& right, const GemmOutput& output, Scratch& scratch) {
  Scratch::Frame frame(scratch);
  BilinearGemm(algorithm, left, right, output, frame).run();
}

}  // namespace quant8::inline kernels
