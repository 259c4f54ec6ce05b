#include "kernels/attention/attention.h"

#include "base/parallel.h"
#include "kernels/attention/queries.h"
#include "kernels/simd/float_math.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The heads that share their keys and values. Their rows are taken step by step, so that a tile's
// queries see nearly the same keys.
class HeadGroup {
 public:
  // How many heads a group has.
  static size_t size(const Attention& task) {
    const size_t axes = task.batch.size();
    const bool shares = axes > 0 && task.keys.strides[axes - 1] == 0 &&
                        task.values.strides[axes - 1] == 0 &&
                        (axes > 1 || task.sequences == nullptr);
    return shares ? static_cast<size_t>(task.batch.back()) : 1;
  }

  HeadGroup(const Attention& task, size_t index)
      : task_(task), heads_(size(task)), first_matrix_(index * heads_) {
    const size_t per_sequence =
        extent(task.batch, std::min<size_t>(1, task.batch.size()), task.batch.size());
    sequence_ = task.sequences != nullptr ? task.sequences[first_matrix_ / per_sequence]
                                          : KeySpan{.length = task.length};
    queries_ = rows_of(task.queries);
    output_ = rows_of(task.output);
    sinks_ = rows_of(task.sinks);
    for (size_t i = 0; i < masks_.size(); ++i) masks_[i] = rows_of(task.masks[i].terms);
  }

  size_t length() const { return sequence_.length; }

  [[gnu::noinline]] StridedMatrix matrix_of(const StridedMatrices& all) const {
    const Shape& batch = task_.batch;
    const auto stride = [&](size_t axis) { return static_cast<size_t>(all.strides[axis]); };
    float* data = all.data;
    size_t index = first_matrix_;
#pragma GCC unroll 1
    for (size_t axis = batch.size(); axis-- > 0; index /= static_cast<size_t>(batch[axis]))
      data += index % static_cast<size_t>(batch[axis]) * stride(axis);
    return {data, stride(batch.size()), stride(batch.size() + 1)};
  }

  [[gnu::noinline]] Query query(size_t index) const {
    const size_t row = index / heads_;
    const size_t head = index % heads_;
    const int64_t position = sequence_.first_position + static_cast<int64_t>(row);
    const auto within_keys = [&](int64_t key) {
      return static_cast<size_t>(std::clamp<int64_t>(key, 0, static_cast<int64_t>(length())));
    };
    const bool sees_all = task_.last_row_sees_all && row + 1 == task_.rows;
    Query query = {.data = queries_.at(row, head),
                   .output = output_.at(row, head),
                   .masks = {masks_[0].at(row, head), masks_[1].at(row, head)},
                   .sink = sinks_.data != nullptr ? *sinks_.at(row, head) : -kInfinity,
                   .first_key = within_keys(position - task_.keys_before),
                   .end_key = sees_all ? length() : within_keys(position + task_.keys_after + 1)};
    if (query.masks[0] != nullptr || query.masks[1] != nullptr) skip_masked_ends(query);
    return query;
  }

 private:
  // As a matrix of rows by heads.
  [[gnu::noinline]] StridedMatrix rows_of(const StridedMatrices& all) const {
    if (all.data == nullptr) return {};
    StridedMatrix rows = matrix_of(all);
    rows.column_stride = heads_ > 1 ? static_cast<size_t>(all.strides[task_.batch.size() - 1]) : 0;
    return rows;
  }

  // Exporters spell causality and padding as masks. A key that they push far below another has a
  // weight of exactly 0. A row with no other key keeps them all, and Softmax's result for them.
  void skip_masked_ends(Query& query) const {
    constexpr float kHidden = -1e30F;
    constexpr float kVisible = -1e20F;
    const auto term = [&](size_t key) {
      float sum = 0;
      for (size_t i = 0; i < query.masks.size(); ++i) {
        const ScoreMask& mask = task_.masks[i];
        if (query.masks[i] != nullptr)
          sum = masked(mask, sum, query.masks[i][mask.terms.strides.back() != 0 ? key : 0]);
      }
      return sum;
    };
    size_t first = query.first_key;
    size_t end = query.end_key;
    while (end > first && term(end - 1) < kHidden) --end;
    if (end <= first || !(term(end - 1) > kVisible)) return;
    while (term(first) < kHidden) ++first;
    query.first_key = first;
    query.end_key = end;
  }

  const Attention& task_;
  size_t heads_;
  size_t first_matrix_;
  KeySpan sequence_;
  StridedMatrix queries_{};
  StridedMatrix output_{};
  StridedMatrix sinks_{};
  std::array<StridedMatrix, Attention::kMasks> masks_{};
};

}  // namespace

void cap_scores(const Attention& task, float* scores, size_t count) {
  if (!(task.softcap > 0)) return;
  map_floats(scores, scores, count, [cap = task.softcap](F32x4 x) { return tanh(x / cap) * cap; });
}

void write_output(const Attention& task, const Query& query, const float* sums,
                  float total_weight) {
  const bool is_cleared =
      total_weight == 0 ? task.blind_rows != BlindRows::kNaN || task.length == 0
                        : std::isnan(total_weight) && task.blind_rows == BlindRows::kZeroIfAnyNaN;
  const F32x4 factor = splat(1 / total_weight);
  const I32x4 kept = splat(is_cleared ? 0 : -1);
  map_floats(sums, query.output, task.width,
             [=](F32x4 x) { return as<F32x4>(as<I32x4>(x * factor) & kept); });
}

std::pair<size_t, size_t> key_range(std::span<const Query> queries) {
  size_t first = std::numeric_limits<size_t>::max();
  size_t end = 0;
#pragma clang loop vectorize(disable) unroll(disable)
  for (const Query& query : queries) {
    first = std::min(first, query.first_key);
    end = std::max(end, query.end_key);
  }
  return {first, end};
}

void attend(const Attention& task, Scratch& scratch) {
  const size_t matrices = extent(task.batch, 0, task.batch.size());
  if (matrices == 0 || task.rows == 0 || task.width == 0) return;
  const AttentionLoops& loops = attention_loops();
  const size_t heads = HeadGroup::size(task);
  const size_t rows = heads * task.rows;
  const size_t tiles = divide_up(rows, kTileQueries);
  const bool is_in_place = tiles == 1 && can_attend_in_place(task);
  Scratch::Frame frame(scratch);
  const PerThread<float> workspaces(frame, is_in_place ? in_place_workspace_size(task, rows)
                                                       : TiledAttention::workspace_size(task));
  const uint64_t tile_cost = uint64_t{std::min(kTileQueries, rows)} * task.length *
                             (4 * (uint64_t{task.depth} + task.width + kElementCost));
  parallel_ranges(matrices / heads * tiles, tile_cost, [&](size_t next, size_t end, size_t thread) {
    while (next < end) {
      const HeadGroup group(task, next / tiles);
      const StridedMatrix keys = group.matrix_of(task.keys);
      const StridedMatrix values = group.matrix_of(task.values);
      std::optional<TiledAttention> tiled;
      if (!is_in_place)
        tiled.emplace(task, loops, keys, values, group.length(), workspaces[thread]);
      do {
        const size_t first_row = next % tiles * kTileQueries;
        Query all[kTileQueries];
        const std::span queries(all, std::min(kTileQueries, rows - first_row));
#pragma GCC unroll 1
        for (size_t i = 0; i < queries.size(); ++i) queries[i] = group.query(first_row + i);
        if (tiled) {
          tiled->attend(queries);
        } else {
          attend_in_place(task, loops, keys, values, queries, workspaces[thread]);
        }
        ++next;
      } while (next < end && next % tiles != 0);
    }
  });
}

}  // namespace quant8::inline kernels
