// Attention for many queries. Both products broadcast packed keys or values against a tile of
// queries, so scores and sums are transposed: a row of eight for each key or value column.

#include "kernels/attention/queries.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A multiple of a panel's lines and a vector's lanes, whose scores stay in the first-level cache.
constexpr size_t kBlockKeys = 48 * kPanelLines;

uint64_t padded(size_t lines) { return uint64_t{divide_up(lines, kPanelLines)} * kPanelLines; }

// The matrix's columns are the lines. The last panel repeats the last of them.
[[gnu::noinline]] void pack_panels(const StridedMatrix matrix, size_t depth, size_t lines,
                                   float* panel) {
  for (size_t first = 0; first < lines; first += kPanelLines) {
    const float* sources[kPanelLines];
    for (size_t i = 0; i < kPanelLines; ++i)
      sources[i] = matrix.at(0, std::min(first + i, lines - 1));
    size_t offset = 0;
#pragma clang loop vectorize(disable) unroll(disable)
    for (size_t row = 0; row < depth; ++row, offset += matrix.row_stride) {
      for (size_t i = 0; i < kPanelLines; ++i) panel[i] = sources[i][offset];
      attention_loop::advance(panel, kPanelLines);
    }
  }
}

// A short tile repeats its last query.
const Query& in_lane(std::span<const Query> queries, size_t lane) {
  return queries[std::min(lane, queries.size() - 1)];
}

// Calls `use(index, vector)` for each of `count` elements of four queries, and up to three more.
template <class Load, class Use>
[[gnu::always_inline]] inline void transpose_lanes(size_t count, const Load& load_four,
                                                   const Use& use) {
#pragma GCC unroll 1
  for (size_t i = 0; i < count; i += 4) {
    const auto columns =
        transposed(std::array{load_four(0, i), load_four(1, i), load_four(2, i), load_four(3, i)});
    for (size_t k = 0; k < 4; ++k) use(i + k, columns[k]);
  }
}

// The state of the softmax of four queries.
struct Lanes {
  I32x4 first_key;
  I32x4 end_key;
  F32x4 largest;
  F32x4 total_weight;
};

[[gnu::noinline]] void hide_unseen(const Lanes& lanes, size_t first, size_t count, float* scores) {
  const auto [first_key, end_key, largest, total_weight] = lanes;
  const F32x4 hidden = constant<-kInfinity>;
  I32x4 key = splat(static_cast<int32_t>(first));
#pragma GCC unroll 1
  for (size_t i = 0; i < count; ++i, key += 1, scores += kTileQueries)
    store(scores, ((key >= first_key) & (key < end_key)) ? load<F32x4>(scores) : hidden);
}

[[gnu::noinline]] F32x4 largest_in_lanes(const float* scores, size_t count, F32x4 largest) {
  F32x4 others[] = {largest, largest, largest};
#pragma GCC unroll 1
  for (; count >= 4; count -= 4, attention_loop::advance(scores, 4 * kTileQueries)) {
    largest = max(largest, load<F32x4>(scores));
    for (size_t i = 0; i < 3; ++i)
      others[i] = max(others[i], load<F32x4>(scores + (i + 1) * kTileQueries));
  }
#pragma GCC unroll 1
  for (; count > 0; --count, scores += kTileQueries) largest = max(largest, load<F32x4>(scores));
  return max(max(largest, others[0]), max(others[1], others[2]));
}

// Gives each of four lanes a row of its own.
[[gnu::noinline]] void sums_to_rows(const float* sums, size_t row_size, float* rows) {
  transpose_lanes(
      row_size,
      [&](size_t i, size_t first) { return load<F32x4>(sums + (first + i) * kTileQueries); },
      [&](size_t index, F32x4 x) { store(rows + index % 4 * row_size + index / 4 * 4, x); });
}

}  // namespace

uint64_t TiledAttention::workspace_size(const Attention& task) {
  return (task.depth + 3 + kBlockKeys + padded(task.width)) * kTileQueries +
         4 * (uint64_t{task.width} + 3) + padded(task.length) * task.depth +
         padded(task.width) * task.length;
}

TiledAttention::TiledAttention(const Attention& task, const AttentionLoops& loops,
                               const StridedMatrix& keys, const StridedMatrix& values,
                               size_t length, float* workspace)
    : task_(task),
      loops_(loops),
      length_(length),
      tile_(workspace),
      scores_(tile_ + round_up(task.depth, 4) * kTileQueries),
      sums_(scores_ + kBlockKeys * kTileQueries),
      rows_(sums_ + padded(task.width) * kTileQueries),
      keys_(rows_ + 4 * round_up(task.width, 4)),
      values_(keys_ + padded(length) * task.depth) {
  pack_panels(keys, task.depth, length, keys_);
  pack_panels(values, length, task.width, values_);
}

void TiledAttention::apply_mask(std::span<const Query> queries, size_t index, size_t first,
                                size_t count) const {
  const ScoreMask mask = task_.masks[index];
#pragma GCC unroll 1
  for (size_t lane = 0; lane < kTileQueries; lane += 4) {
    const float* rows[4];
    for (size_t i = 0; i < 4; ++i) rows[i] = in_lane(queries, lane + i).masks[index];
    transpose_lanes(
        count, [&](size_t i, size_t key) { return load_mask(mask, rows[i], first + key); },
        [&, scores = scores_ + lane](size_t key, F32x4 terms) {
          float* target = scores + key * kTileQueries;
          store(target, masked(mask, load<F32x4>(target), terms));
        });
  }
}

void TiledAttention::attend(std::span<const Query> queries) const {
  Lanes halves[2];
  size_t shared_first = 0;
  size_t shared_end = length_;
#pragma GCC unroll 1
  for (size_t half = 0; half < 2; ++half) {
    Lanes& lanes = halves[half];
    const float* rows[4];
#pragma GCC unroll 1
    for (size_t i = 0; i < 4; ++i) {
      const Query& query = in_lane(queries, 4 * half + i);
      rows[i] = query.data;
      lanes.first_key[i] = static_cast<int32_t>(query.first_key);
      lanes.end_key[i] = static_cast<int32_t>(query.end_key);
      // A finite start makes a hidden key's weight 0, where infinity less itself would be NaN.
      lanes.largest[i] = std::max(query.sink, std::numeric_limits<float>::lowest());
      lanes.total_weight[i] = query.sink == -kInfinity ? 0 : 1;
      shared_first = std::max(shared_first, query.first_key);
      shared_end = std::min(shared_end, query.end_key);
    }
    transpose_lanes(
        task_.depth, [&](size_t i, size_t column) { return load<F32x4>(rows[i] + column); },
        [tile = tile_ + 4 * half, scale = task_.scale](size_t column, F32x4 x) {
          store(tile + column * kTileQueries, x * scale);
        });
  }
  const size_t value_panels = divide_up(task_.width, kPanelLines);
  std::fill_n(sums_, value_panels * kPanelLines * kTileQueries, 0);

  const auto [first_key, end_key] = key_range(queries);
  for (size_t first = first_key - first_key % kPanelLines; first < end_key; first += kBlockKeys) {
    const size_t count = std::min(kBlockKeys, end_key - first);
    loops_.multiply_tile({.panels = keys_ + first * task_.depth,
                          .panel_stride = kPanelLines * task_.depth,
                          .panel_count = divide_up(count, kPanelLines),
                          .tile = tile_,
                          .depth = task_.depth,
                          .sums = scores_});
    cap_scores(task_, scores_, count * kTileQueries);
#pragma GCC unroll 1
    for (size_t i = 0; i < Attention::kMasks; ++i) {
      if (queries[0].masks[i] != nullptr) apply_mask(queries, i, first, count);
    }
    // The keys from `lead` to `tail` are seen by every query.
    const size_t lead = std::clamp(shared_first, first, first + count) - first;
    const size_t tail = std::clamp(shared_end, first, first + count) - first;
    F32x4 factors[2];
#pragma GCC unroll 1
    for (size_t half = 0; half < 2; ++half) {
      Lanes& lanes = halves[half];
      float* scores = scores_ + 4 * half;
      hide_unseen(lanes, first, lead, scores);
      hide_unseen(lanes, first + tail, count - tail, scores + tail * kTileQueries);
      const F32x4 largest = largest_in_lanes(scores, count, lanes.largest);
      // What earlier blocks added up was weighed against a smaller maximum.
      factors[half] = exp_of_negative(lanes.largest - largest);
      lanes.total_weight =
          lanes.total_weight * factors[half] + loops_.exponentiate_lanes(scores, count, largest);
      lanes.largest = largest;
    }
    loops_.multiply_tile({.panels = values_ + first * kPanelLines,
                          .panel_stride = kPanelLines * length_,
                          .panel_count = value_panels,
                          .tile = scores_,
                          .depth = count,
                          .factors = factors,
                          .sums = sums_});
  }
  const size_t row_size = round_up(task_.width, 4);
#pragma GCC unroll 1
  for (size_t i = 0; i < queries.size(); ++i) {
    if (i % 4 == 0) sums_to_rows(sums_ + i, row_size, rows_);
    write_output(task_, queries[i], rows_ + i % 4 * row_size, halves[i / 4].total_weight[i % 4]);
  }
}

}  // namespace quant8::inline kernels
