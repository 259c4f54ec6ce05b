#include "kernels/winograd/float_winograd.h"

#include "base/parallel.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/winograd/bilinear_algorithms.h"
#include "kernels/winograd/square_tile.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;
using Square = bilinear::Twice<bilinear::Winograd>;

constexpr size_t kProducts = Square::kProducts;
constexpr size_t kSide = 2;
constexpr size_t kRowsPerTile = kSide * kSide;
constexpr size_t kLanes = 4;
constexpr size_t kMostPanels = 8;  // in a block

// Strides are in vectors, from one product to the next.
[[gnu::noinline]] void transform_tile(const TileReads& given, size_t vectors, size_t stride,
                                      F32x4* factors) {
  const TileReads reads = given;
  for (size_t i = 0; i < vectors; ++i) {
    Square::left(
        [&](size_t y, size_t x) { return load<F32x4>(reads[4 * y + x] + i * sizeof(F32x4)); },
        factor_writer(factors + i, stride));
  }
}

// `vectors` is how many each tap has.
[[gnu::noinline]] void transform_panel(const F32x4* panel, size_t vectors, size_t stride,
                                       F32x4* factors) {
  for (size_t i = 0; i < vectors; ++i) {
    Square::right([&](size_t y, size_t x) { return panel[(3 * y + x) * vectors + i]; },
                  factor_writer(factors + i, stride));
  }
}

using TileSums = F32x4[kRowsPerTile][2 * kMostPanels];

// Returns zeros if every sum is finite, and otherwise a NaN.
[[gnu::noinline]] F32x4 combine(const F32x4* products, size_t stride,
                                std::span<const ColumnTerms> panels, TileSums& sums) {
  F32x4 total{};
  for (size_t i = 0; i < 2 * panels.size(); ++i) {
    const auto start = as<F32x4>(panels[i / 2].start[i % 2]);
    Square::sums([&](size_t product) { return products[product * stride + i]; },
                 [&](size_t y, size_t x, F32x4 sum) {
                   total += sum;
                   sums[2 * y + x][i] = sum * constant<0.25F> + start;
                 });
  }
  return total * 0.0F;
}

// A band of tiles meets a block of panels at a time. Both should stay in the L2 cache, but each
// band transforms the weights again.
struct Cuts {
  size_t tiles;
  size_t bands;
  size_t band_tiles;
  size_t block_panels;

  Cuts(const Window& window, size_t columns) : tiles(square_count(window, kSide)) {
    constexpr size_t kCachedFloats = 32 * 1024;
    constexpr size_t kLeastBandTiles = 48;
    const size_t fitting = kCachedFloats / kProducts / window.channels;
    bands = std::max<size_t>(tiles / std::clamp(fitting, kLeastBandTiles, 2 * kLeastBandTiles), 1);
    band_tiles = round_up(divide_up(tiles, bands), kTileRows);
    bands = divide_up(tiles, band_tiles);
    block_panels = std::min(std::clamp<size_t>(fitting / kPanelColumns / 2 * 2, 2, kMostPanels),
                            panel_count(columns));
  }
};

class FloatWinograd {
 public:
  FloatWinograd(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
                Scratch::Frame& frame)
      : context_(finish_context(left, output)),
        left_(left),
        right_(right),
        output_(output),
        cuts_(left.window, right.columns),
        column_terms_(column_terms(left, 0, right, right.planes[0], output, frame)),
        padding_(frame.take<uint8_t>(pixel_vectors_ * sizeof(F32x4))),
        left_factors_(frame, uint64_t{kProducts} * left_stride_),
        right_factors_(frame, uint64_t{kProducts} * right_stride_),
        products_(frame, uint64_t{kProducts} * product_stride_),
        rows_(frame, cuts_.band_tiles),
        states_(frame, 1) {
    static constexpr size_t kOffset = 0;
    product_context_.segment_offsets = &kOffset;
    product_context_.segments = 1;
    product_context_.segment_bytes = left.window.channels * sizeof(float);
    for (size_t i = 0; i < kMostPanels; ++i)
      unscaled_[i] = {.scale = {splat(1.0F), splat(1.0F)}, .first_column = i * kPanelColumns};
    std::memset(padding_, 0, pixel_vectors_ * sizeof(F32x4));
    for (size_t thread = 0; thread < thread_count(); ++thread)
      *states_[thread] = {.band = cuts_.bands};
  }

  bool run() const {
    const size_t panels = panel_count(right_.columns);
    const size_t blocks = divide_up(panels, cuts_.block_panels);
    const size_t tasks =
        task_count(uint64_t{cuts_.tiles} * kRowsPerTile * right_.panel_size() * panels);
    const size_t strips = std::min(divide_up(tasks, cuts_.bands), blocks);
    parallel_for(cuts_.bands * strips, [&](size_t task, size_t thread) {
      const size_t band = task / strips;
      const size_t first_tile = band * cuts_.band_tiles;
      const size_t tiles = std::min(cuts_.band_tiles, cuts_.tiles - first_tile);
      if (std::exchange(states_[thread]->band, band) != band)
        transform_band(first_tile, tiles, thread);
      const size_t strip = task % strips;
      for (size_t block = strip * blocks / strips; block < (strip + 1) * blocks / strips; ++block) {
        const size_t first = block * cuts_.block_panels;
        const size_t count = std::min(cuts_.block_panels, panels - first);
        multiply(tiles, first, count, thread);
        write(first_tile, tiles, {column_terms_ + first, count}, thread);
      }
    });
    bool is_finite = true;
    for (size_t thread = 0; thread < thread_count(); ++thread)
      is_finite &= states_[thread]->is_finite;
    return is_finite;
  }

 private:
  struct State {
    size_t band;  // the one that the left factors are of
    bool is_finite = true;
  };

  void transform_band(size_t first_tile, size_t tiles, size_t thread) const {
    for (size_t i = 0; i < tiles; ++i) {
      TileReads reads;
      SquareTile(left_.window, kSide, first_tile + i)
          .locate_reads(left_.data, left_.window.pixel_stride * sizeof(float), padding_, reads);
      transform_tile(reads, pixel_vectors_, left_stride_,
                     left_factors_[thread] + i * pixel_vectors_);
    }
  }

  void multiply(size_t tiles, size_t first_panel, size_t panels, size_t thread) const {
    const size_t tap_vectors = 2 * left_.window.channels;
    const auto* weights = reinterpret_cast<const F32x4*>(right_.planes[0].panels.data());
    for (size_t i = 0; i < panels; ++i) {
      transform_panel(weights + (first_panel + i) * 9 * tap_vectors, tap_vectors, right_stride_,
                      right_factors_[thread] + i * tap_vectors);
    }
    const auto bytes = [](F32x4* vectors) { return reinterpret_cast<std::byte*>(vectors); };
    const Microkernel& kernel = *right_.kernel;
    for (size_t product = 0; product < kProducts; ++product) {
      for (size_t i = 0; i < tiles; ++i)
        rows_[thread][i] =
            bytes(left_factors_[thread] + product * left_stride_ + i * pixel_vectors_);
      const Tiles all = {.rows = rows_[thread],
                         .panels = bytes(right_factors_[thread] + product * right_stride_),
                         .column_terms = unscaled_,
                         .panel_count = panels,
                         .output = bytes(products_[thread] + product * product_stride_),
                         .output_stride = 2 * cuts_.block_panels * sizeof(F32x4)};
      const size_t singles = single_row_count(tiles);
      kernel.full_tiles(product_context_, all.some_rows(0, tiles - singles));
      if (singles > 0)
        kernel.single_rows(product_context_, all.some_rows(tiles - singles, singles));
    }
  }

  void write(size_t first_tile, size_t tiles, std::span<const ColumnTerms> panels,
             size_t thread) const {
    const size_t row_bytes = output_.row_stride * size_of(output_.dtype);
    F32x4 flags{};
    for (size_t i = 0; i < tiles; ++i) {
      TileSums sums;
      flags +=
          combine(products_[thread] + i * 2 * cuts_.block_panels, product_stride_, panels, sums);
      const SquareTile tile(left_.window, kSide, first_tile + i);
      for (size_t row = 0; row < kRowsPerTile; ++row) {
        if (!tile.owns(row / kSide, row % kSide)) continue;
        microkernel::finish_row(context_,
                                {.column_terms = panels.data(),
                                 .panel_count = panels.size(),
                                 .output = static_cast<std::byte*>(output_.data) +
                                           tile.output_row(row / kSide, row % kSide) * row_bytes},
                                sums[row]);
      }
    }
    states_[thread]->is_finite &= flags[0] + flags[1] + flags[2] + flags[3] == 0;
  }

  TileContext context_;
  TileContext product_context_ = finish_context({}, {});
  ColumnTerms unscaled_[kMostPanels];
  const LeftOperand& left_;
  const PackedMatrix& right_;
  const GemmOutput& output_;
  Cuts cuts_;
  size_t pixel_vectors_ = divide_up(left_.window.channels, kLanes);
  size_t left_stride_ = factor_stride(cuts_.band_tiles * pixel_vectors_);
  size_t right_stride_ = factor_stride(2 * cuts_.block_panels * left_.window.channels);
  size_t product_stride_ = factor_stride(2 * cuts_.block_panels * cuts_.band_tiles);
  const ColumnTerms* column_terms_;
  uint8_t* padding_;  // a pixel of zeros
  PerThread<F32x4> left_factors_;
  PerThread<F32x4> right_factors_;
  PerThread<F32x4> products_;
  PerThread<const std::byte*> rows_;
  PerThread<State> states_;
};

}  // namespace

bool prefers_float_winograd(const LeftOperand& left, const PackedMatrix& right,
                            const GemmOutput& output) {
  constexpr size_t kMostChannels = 4096;  // which bounds the factors' memory
  const Window& window = left.window;
  if (left.dtype != DType::kFloat32 || !has_square_tiles(window, kSide) || window.channels == 0 ||
      window.channels > kMostChannels || right.columns < kPanelColumns ||
      has_row_parameters(left, output))
    return false;
  // In cycles, as measured on x86-64, which does eight multiply-adds in one.
  const Cuts cuts(window, right.columns);
  const auto channels = static_cast<double>(window.channels);
  const auto columns = static_cast<double>(right.columns);
  const double plain =
      static_cast<double>(window.y.output * window.x.output) * 9 * channels * columns / 8;
  const double per_tile = kProducts * channels * columns / 8 + 8 * channels + 16 * columns + 100;
  return cuts.tiles * per_tile + cuts.bands * 6 * channels * columns < 0.9 * plain;
}

bool float_winograd(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
                    Scratch& scratch) {
  Scratch::Frame frame(scratch);
  return FloatWinograd(left, right, output, frame).run();
}

}  // namespace quant8::inline kernels
