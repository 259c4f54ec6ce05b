// Attention for the few queries of one decoding step, which is bound by reading the KV cache.

#include "kernels/attention/queries.h"
#include "kernels/rows/reduce.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

// The queries take turns on this many keys, so that each is read from memory once.
constexpr size_t kBlockKeys = 32;

// A row has room for what vector loops write past its last score.
uint64_t row_size(const Attention& task) { return uint64_t{task.length} + 4 + task.width; }

// Turns a query's scores into weights, and returns their sum.
float weigh(const Attention& task, const Query& query, float* scores, size_t count) {
  cap_scores(task, scores, count);
  for (size_t index = 0; index < Attention::kMasks; ++index) {
    if (query.masks[index] == nullptr) continue;
    const ScoreMask& mask = task.masks[index];
#pragma GCC unroll 1
    for (size_t i = 0; i < count; i += 4) {
      const F32x4 terms = load_mask(mask, query.masks[index], query.first_key + i);
      store(scores + i, masked(mask, load<F32x4>(scores + i), terms));
    }
  }
  scores[count] = query.sink;
  const float largest =
      std::max(largest_of(scores, count + 1), std::numeric_limits<float>::lowest());
  return static_cast<float>(exponentiate(scores, count + 1, largest, scores));
}

}  // namespace

bool can_attend_in_place(const Attention& task) {
  const size_t rows = task.batch.size();
  return task.depth % 4 == 0 && task.width % 4 == 0 && task.keys.strides[rows] == 1 &&
         task.values.strides.back() == 1;
}

uint64_t in_place_workspace_size(const Attention& task, size_t queries) {
  return row_size(task) * queries;
}

void attend_in_place(const Attention& task, const AttentionLoops& loops, const StridedMatrix& keys,
                     const StridedMatrix& values, std::span<const Query> queries,
                     float* workspace) {
  const auto sums_of = [&](size_t i) { return workspace + i * row_size(task); };
  const auto scores_of = [&](size_t i) { return sums_of(i) + task.width; };
  const auto range = key_range(queries);
  const auto for_each_block = [&](const auto& body) {
    for (size_t block = range.first; block < range.second; block += kBlockKeys) {
      for (size_t i = 0; i < queries.size(); ++i) {
        const size_t first = std::max(block, queries[i].first_key);
        const size_t end = std::min(block + kBlockKeys, queries[i].end_key);
        if (first < end) body(i, first, end - first);
      }
    }
  };
  for_each_block([&](size_t i, size_t first, size_t count) {
    loops.score_keys(queries[i].data, {keys.at(0, first), keys.column_stride, count, task.depth},
                     task.scale, scores_of(i) + first);
  });
  float totals[kTileQueries];
  for (size_t i = 0; i < queries.size(); ++i) {
    const Query& query = queries[i];
    totals[i] = weigh(task, query, scores_of(i) + query.first_key, query.end_key - query.first_key);
    std::fill_n(sums_of(i), task.width, 0);
  }
  for_each_block([&](size_t i, size_t first, size_t count) {
    loops.add_values(scores_of(i) + first, {values.at(first), values.row_stride, count, task.width},
                     sums_of(i));
  });
#pragma GCC unroll 1
  for (size_t i = 0; i < queries.size(); ++i) write_output(task, queries[i], sums_of(i), totals[i]);
}

}  // namespace quant8::inline kernels
