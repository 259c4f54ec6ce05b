#include "kernels/pairs/pair_gemm.h"

#include "kernels/gemm/bands.h"
#include "kernels/gemm/folded_weights.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// A block of narrowed weights stays in the L2 cache, beside the staged rows.
constexpr size_t kBlockBytes = 48 * 1024;

// A segment's padding holds whatever weights follow, since the staged codes are zeros there.
[[gnu::noinline]] void narrow_panels(const PackedMatrix& right, size_t first, size_t count,
                                     uint8_t flip, U8x16* vectors) {
  const size_t segment_bytes = right.panel_size() / right.segments;
  const std::byte* segment = right.planes[0].panels.data() + first * right.panel_size();
  const U8x16 low_flips = U8x16{} + static_cast<uint8_t>(flip ^ folded::kLowOffset);
  const U8x16 high_flips = U8x16{} + flip;
  const I16x8 low_bytes = constant_16<255>;
  const size_t steps = 2 * doubles_per_segment(right.segment_length);
  for (size_t i = 0; i < count * right.segments; ++i, segment += segment_bytes) {
    const auto* source = reinterpret_cast<const U32x4*>(segment);
    for (const U8x16* end = vectors + 2 * steps; vectors != end; vectors += 2, source += 2) {
      const auto [a, b] = interleave(source[0], source[1]);
      vectors[0] = narrow_to_uint8(as<I16x8>(a) & low_bytes, as<I16x8>(b) & low_bytes) ^ low_flips;
      vectors[1] = as<U8x16>(narrow_to_int8(as<I16x8>(a) >> 8, as<I16x8>(b) >> 8)) ^ high_flips;
    }
  }
}

class PairProduct {
 public:
  PairProduct(const PairPlan& plan, const LeftOperand& left, const PackedMatrix& right,
              const GemmOutput& output, Scratch::Frame& frame, size_t band_height)
      : context_(finish_context(left, output)),
        left_(left),
        right_(right),
        output_(output),
        center_(plan.center),
        expects_doubles_(plan.expects_doubles),
        multiply_pairs_(center_ ? plan.loops->signed_left : plan.loops->unsigned_left),
        staging_(left, left.dtype, 0, frame, band_height),
        segment_offsets_(staging_.segment_offsets(right.segments, frame)),
        steps_(2 * double_count(right)),
        most_rows_(std::min(staged_row_count(right),
                            round_up(band_height * left.window.x.output, kTileRows))),
        block_panels_(
            std::min(kBlockBytes / kStepWeightBytes / steps_ + 1, panel_count(right.columns))),
        column_terms_(column_terms(left, zero_point(0), right, right.planes[0], output, frame)),
        windows_(frame, band_height * left.window.x.output + kTileRows),
        centers_(frame, most_rows_),
        tiles_(frame, most_rows_ / kTileRows + 1),
        doubles_(frame, uint64_t{most_rows_} / kTileRows * steps_ / 2),
        singles_(frame, uint64_t{most_rows_} / kTileRows * steps_),
        wides_(frame, uint64_t{most_rows_} / kTileRows * steps_),
        weights_(frame, uint64_t{block_panels_} * steps_ * 2) {
    const std::vector<int32_t>& zero_points = right.planes[0].zero_points;
    has_one_zero_point_ =
        std::ranges::count(zero_points, zero_points[0]) == std::ssize(zero_points);
    weight_offset_ = (center_ ? 128 : 0) + (has_one_zero_point_ ? zero_points[0] : 0);
    context_.has_row_offsets = !has_one_zero_point_ || has_row_offsets(left, output);
    if (!has_one_zero_point_ || has_row_parameters(left, output)) row_terms_ = {frame, most_rows_};
  }

  void multiply(const Band& band, std::byte* target, size_t thread) const {
    const std::span windows = staging_.stage_windows(band, windows_[thread], thread);
    // A short last tile repeats its last row.
    std::fill_n(windows.data() + windows.size(), kTileRows, windows.back());
    const size_t first_row = band.first_row * left_.window.x.output;
    // Even shares, since a short last one would narrow all weights for few rows.
    const size_t share =
        round_up(divide_up(windows.size(), divide_up(windows.size(), most_rows_)), kTileRows);
    for (size_t done = 0; done < windows.size(); done += share) {
      const size_t rows = std::min(share, windows.size() - done);
      stage_rows(windows.subspan(done, rows), first_row + done, thread);
      for (size_t panel = band.first_panel; panel < band.last_panel; panel += block_panels_) {
        multiply_block(rows, panel, std::min(block_panels_, band.last_panel - panel),
                       target + done * output_stride_, thread);
      }
    }
  }

 private:
  // Of the staged codes.
  int32_t zero_point(size_t row) const {
    return zero_digit(left_, row) - center_of(left_, center_, row);
  }

  void stage_rows(std::span<const std::byte*> windows, size_t first_row, size_t thread) const {
    const size_t padded = round_up(windows.size(), kTileRows);
    const auto row_of = [&](size_t i) { return first_row + std::min(i, windows.size() - 1); };
    const std::span centers(centers_[thread],
                            left_.affine.zero_points.varies() ? padded : kTileRows);
    for (size_t i = 0; i < centers.size(); ++i) centers[i] = center_of(left_, center_, row_of(i));
    StagedTile* tiles = tiles_[thread];
    tiles->steps = {doubles_[thread], singles_[thread], wides_[thread]};
    stage_steps({.rows = {windows.data(), padded},
                 .segment_offsets = segment_offsets_,
                 .segment_length = right_.segment_length,
                 .flip = flip_of(left_),
                 .is_signed = center_.has_value(),
                 .centers = centers,
                 .weight_offset = weight_offset_,
                 .expects_doubles = expects_doubles_},
                tiles);
    for (size_t i = 0; row_terms_ && i < padded; ++i)
      row_terms_[thread][i] = row_terms(row_of(i), tiles[i / kTileRows].sums[i % kTileRows]);
  }

  RowTerms row_terms(size_t row, uint32_t sum) const {
    RowTerms terms = row_scaling(context_, left_, output_, row);
    terms.sum = has_one_zero_point_ ? 0 : sum;
    terms.zero_point = static_cast<uint32_t>(zero_point(row) - zero_point(0));
    terms.bias = static_cast<uint32_t>(output_.row_bias.at(row, 0));
    return terms;
  }

  void multiply_block(size_t rows, size_t first_panel, size_t panels, std::byte* target,
                      size_t thread) const {
    narrow_panels(right_, first_panel, panels, center_ ? 128 : 0, weights_[thread]);
    for (size_t first = 0; first < rows; first += kPassRows) {
      const PairPass pass = {.tiles = tiles_[thread] + first / kTileRows,
                             .rows = std::min(kPassRows, rows - first),
                             .has_starts = weight_offset_ != 0,
                             .panels = reinterpret_cast<const std::byte*>(weights_[thread]),
                             .panel_bytes = steps_ * kStepWeightBytes,
                             .columns = {column_terms_ + first_panel, panels},
                             .output = target + first * output_stride_,
                             .output_stride = output_stride_,
                             .row_terms = row_terms_ ? row_terms_[thread] + first : nullptr};
      multiply_pairs_(context_, pass);
      apply_post_ops(output_, pass.columns, pass.output, pass.rows);
    }
  }

  TileContext context_;
  const LeftOperand& left_;
  const PackedMatrix& right_;
  const GemmOutput& output_;
  size_t output_stride_ = output_.row_stride * size_of(output_.dtype);
  std::optional<uint8_t> center_;
  bool expects_doubles_;
  PairLoops::Function multiply_pairs_;
  Staging staging_;
  std::span<const size_t> segment_offsets_;
  size_t steps_;  // of a row
  size_t most_rows_;
  size_t block_panels_;
  bool has_one_zero_point_ = true;
  int32_t weight_offset_ = 0;  // that all narrowed weights have
  const ColumnTerms* column_terms_;
  PerThread<const std::byte*> windows_;
  PerThread<uint32_t> centers_;
  PerThread<StagedTile> tiles_;
  PerThread<DoubleStep> doubles_;
  PerThread<SingleStep> singles_;
  PerThread<WideStep> wides_;
  PerThread<U8x16> weights_;
  PerThread<RowTerms> row_terms_;
};

}  // namespace

void pair_gemm(const PairPlan& plan, const LeftOperand& left, const PackedMatrix& right,
               const GemmOutput& output, Scratch& scratch) {
  const Bands bands(left.window, right, size_of(left.dtype));
  Scratch::Frame frame(scratch);
  bands.multiply(PairProduct(plan, left, right, output, frame, bands.height()), output);
}

}  // namespace quant8::inline kernels
