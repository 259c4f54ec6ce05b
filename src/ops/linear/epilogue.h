#pragma once

// Turns a node's ports and its Epilogue into the GEMM's terms, for MatMul, Gemm and Conv alike.

#include "kernels/gemm/gemm.h"
#include "ops/core/op.h"

namespace quant8::inline ops {

inline Affine affine_of(const Port& port) {
  return port.qtype ? Affine::of(*port.qtype) : Affine{};
}

// The inputs that fusion adds to a product: what its epilogue needs that changes with each run.
//
// The left operand's parameters for this run, in place of its port's qtype.
inline constexpr size_t kLeftScaleInput = 3;
inline constexpr size_t kLeftZeroPointInput = 4;
// A Conv's int32 bias for this run, which is added before the sums are scaled.
inline constexpr size_t kSumBiasInput = 5;
inline constexpr size_t kResidualInput = 6;
// If a Conv has a place in a Concat's output: that tensor as the Conv before it left it. Nothing
// else reads it, so the two may share memory.
inline constexpr size_t kJoinedInput = 7;

inline const Value* overwritten_input(const Node& node) {
  return node.op == "Conv" ? node.input(kJoinedInput) : nullptr;
}

// From the inputs for this run, or else from the first input's qtype.
Affine left_affine(const Run& run, Scratch::Frame& frame);

// Zero points as int32. None for null.
std::span<const int32_t> widened(const Tensor* zero_points, Scratch::Frame& frame);

DType require_8_bit(DType dtype);

// The terms of `count` columns from `first`.
template <class T>
Broadcast<T> columns_of(const Broadcast<T>& terms, size_t first, size_t count) {
  return terms.varies() ? Broadcast<T>{terms.values.subspan(first, count)} : terms;
}

// The node's output, with all of its epilogue but the bias.
GemmOutput gemm_output(const Run& run, size_t columns);

// The node's bias as floats, times `factor`.
Tensor real_bias(const Run& run, float factor, Scratch::Frame& frame);

// A node's bias, which holds one value or one for each column. It stays in integers when its scale
// is that of the accumulators, as quantizers normally arrange.
class Bias {
 public:
  // Both do nothing if the node has none. `factor` and the output's alpha are the same on each run.
  void add(const Run& run, float factor, GemmOutput& output, Scratch::Frame& frame);
  void add_as_reals(const Run& run, float factor, GemmOutput& output, Scratch::Frame& frame);

 private:
  std::optional<bool> is_integer_;
  std::vector<float> converted_;  // a constant, so that it is converted once
};

// Such as "int8-gemm-relaxed", for plans.
std::string gemm_kernel_name(const Node& node, const PackedMatrix* packed);

}  // namespace quant8::inline ops
