#pragma once

// The one matrix product behind MatMul, Gemm and Conv, for codes and for floats.
//
// With zero points a0 (by row) and b0 (by column),
//
//   sum (a - a0)(b - b0)  =  sum ab  -  b0 * sum a  -  a0 * sum (b - b0)
//
// so the inner loop multiplies raw codes. Subtracting first would need 9 bits and rule out the
// 8-bit dot product. Packing makes the column sums, and row sums are made only if some b0 isn't 0.

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "kernels/conv/window.h"
#include "kernels/gemm/post_ops.h"

namespace quant8::inline kernels {

struct Microkernel;

// A parameter with one value for all rows or columns, or one for each. Empty means the default.
template <class T>
struct Broadcast {
  std::span<const T> values;

  bool varies() const { return values.size() > 1; }
  T at(size_t index, T absent) const {
    return values.empty() ? absent : values[varies() ? index : 0];
  }
};

struct Affine {
  Broadcast<float> scales;
  Broadcast<int32_t> zero_points;

  static Affine of(const QType& qtype) { return {{qtype.scales}, {qtype.zero_points}}; }
  float scale(size_t index) const { return scales.at(index, 1); }
  int32_t zero_point(size_t index) const { return zero_points.at(index, 0); }
};

// Each window is one row of the product. Rows can have their own parameters only in a plain matrix.
struct LeftOperand {
  const void* data = nullptr;
  DType dtype = DType::kFloat32;
  Window window;
  Affine affine;
};

// The right operand before packing. Its depth runs over taps, then over channels.
struct RightOperand {
  const void* data = nullptr;
  DType dtype = DType::kFloat32;
  size_t columns = 0;
  size_t column_stride = 0;
  size_t channels = 0;
  size_t channel_stride = 0;
  size_t taps = 1;  // adjacent in memory
  // How many neighbouring taps the left operand holds contiguously: see `taps_per_segment`.
  size_t segment_taps = 1;
  bool suits_winograd = false;  // its windows are 3 by 3, with no stride or dilation
  Affine affine;

  static RightOperand of_matrix(const void* data, DType dtype, size_t depth, size_t columns,
                                bool transposed) {
    return {.data = data,
            .dtype = dtype,
            .columns = columns,
            .column_stride = transposed ? depth : 1,
            .channels = depth,
            .channel_stride = transposed ? 1 : columns};
  }
};

// Without horizontal dilation, a row of a window is one contiguous segment of a channels-last
// image. The microkernel walks such segments in place, so there is no im2col buffer.
inline size_t taps_per_segment(const WindowAxis& x) { return x.dilation == 1 ? x.taps : 1; }

// Weights that packing took out of four columns of a panel, because the dot product can't add them
// to their neighbours in 16 bits. They are multiplied in a depth step of their own.
struct ExcessStep {
  std::array<int8_t, 16> weights;
  uint32_t segment;
  uint32_t offset;  // in the segment
};

struct PackedMatrix {
  // 8-bit digits of the codes, lowest first, or the floats.
  struct Plane {
    Buffer panels;
    std::vector<int32_t> zero_points;
    std::vector<uint32_t> column_sums;
    bool has_zero_points = false;
    std::vector<ExcessStep> excess;
    std::vector<uint32_t> excess_ends;  // for each half of each panel, unless there is no excess
  };

  const Microkernel* kernel = nullptr;
  size_t columns = 0;
  size_t segments = 0;
  size_t segment_length = 0;
  std::vector<float> scales;
  std::vector<Plane> planes;
  // The most that the positive (weight - zero point) of a column of a plane add up to, or the
  // negative ones in magnitude. Times the range of the left codes, it bounds every accumulator.
  uint64_t largest_magnitude = 0;
  size_t channels = 0;
  // If 16-bit left codes could overflow the sums, the panels are here instead: in matrices of
  // consecutive channels, each few enough to take such codes in one pass.
  std::vector<PackedMatrix> slices;

  size_t panel_size() const;  // in elements
};

// Where a product goes, and its epilogue. While the accumulators are still in registers,
//
//   real = (sum + bias + row_bias) * left scale * right scale * alpha + real_bias
//
// is clamped and rounded to `dtype`. The post-ops follow, on a few rows at a time.
//
// An int32 output takes the bracket alone, wrapping as ONNX's MatMulInteger may, and needs 8-bit
// operands and an integer microkernel.
struct GemmOutput {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  size_t row_stride = 0;
  Affine affine;  // by row
  Broadcast<int32_t> bias;
  Broadcast<int32_t> row_bias;
  Broadcast<float> real_bias;
  float alpha = 1;
  Clamp clamp;  // on the output's own elements
  PostOps post_ops;
};

// The fastest exact microkernels on this engine. The integer one takes codes on both sides. The
// float one takes anything.
const Microkernel& integer_microkernel();
const Microkernel& float_microkernel();
// Faster than the integer one, for weights with few excess steps. Null on most engines.
const Microkernel* pair_microkernel();
std::string_view name_of(const Microkernel& kernel);
bool is_integer(const Microkernel& kernel);

// Reuses the memory of `packed`, so packing an activation on each run allocates nothing. Returns
// false, unfinished, if excess steps would add more than `most_excess` to the work, as a fraction.
bool pack(const RightOperand& right, const Microkernel& kernel, PackedMatrix& packed,
          float most_excess = 1);

// Packs codes for the fastest integer microkernel that takes them.
void pack_codes(DType left_dtype, const RightOperand& right, PackedMatrix& packed);

// The same if both operands are codes and no sum can overflow. Otherwise it packs floats.
void pack_for(DType left_dtype, const RightOperand& right, PackedMatrix& packed);

// A bound on every accumulator, with the output's biases added.
uint64_t largest_sum_of(const PackedMatrix& right, const GemmOutput& output, size_t left_bits = 8);

// Whether that fits 32 bits.
bool sums_fit(const PackedMatrix& right, const GemmOutput& output = {}, size_t left_bits = 8);

void gemm(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
          Scratch& scratch);

}  // namespace quant8::inline kernels
