#pragma once

// What the two ways through attention share: tiles of queries, and a few rows as in decoding.

#include "kernels/attention/attention.h"
#include "kernels/attention/loops.h"

namespace quant8::inline kernels {

struct StridedMatrix {
  float* data;
  size_t row_stride;
  size_t column_stride;

  float* at(size_t row, size_t column = 0) const {
    return data + row * row_stride + column * column_stride;
  }
};

// One row of one head.
struct Query {
  const float* data;
  float* output;
  std::array<const float*, Attention::kMasks> masks;
  float sink;  // minus infinity for none
  // The keys outside this range have no weight.
  size_t first_key;
  size_t end_key;
};

inline simd::F32x4 load_mask(const ScoreMask& mask, const float* row, size_t key) {
  return mask.terms.strides.back() == 0 ? simd::splat(*row) : simd::load<simd::F32x4>(row + key);
}

template <class T>
T masked(const ScoreMask& mask, T scores, T terms) {
  if (!mask.replaces) return scores + terms;
  return terms == 0 ? scores : terms;
}

// Does nothing without a softcap. The scores are padded to whole vectors.
void cap_scores(const Attention& task, float* scores, size_t count);

// Divides the weighted values, which are padded to whole vectors, by the sum of the weights.
void write_output(const Attention& task, const Query& query, const float* sums, float total_weight);

// The keys that any of the queries sees.
std::pair<size_t, size_t> key_range(std::span<const Query> queries);

// Online softmax over blocks of keys, which are first packed into panels.
class TiledAttention {
 public:
  static uint64_t workspace_size(const Attention& task);
  // Packs the first `length` keys and values.
  TiledAttention(const Attention& task, const AttentionLoops& loops, const StridedMatrix& keys,
                 const StridedMatrix& values, size_t length, float* workspace);

  void attend(std::span<const Query> queries) const;

 private:
  void apply_mask(std::span<const Query> queries, size_t index, size_t first, size_t count) const;

  const Attention& task_;
  const AttentionLoops& loops_;
  size_t length_;
  float* tile_;
  float* scores_;
  float* sums_;
  float* rows_;  // of four queries' sums
  float* keys_;
  float* values_;
};

// With no more queries than a tile has, packing would cost more than it saves. This reads keys and
// values where they are, if their layout allows it.
bool can_attend_in_place(const Attention& task);
uint64_t in_place_workspace_size(const Attention& task, size_t queries);
void attend_in_place(const Attention& task, const AttentionLoops& loops, const StridedMatrix& keys,
                     const StridedMatrix& values, std::span<const Query> queries, float* workspace);

}  // namespace quant8::inline kernels
