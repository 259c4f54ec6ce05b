#include <cstdlib>

#include "kernels/digits.h"
#include "kernels/microkernel.h"

namespace quant8 {
namespace {

// Calls `write(index, element)` for each element of one column, with its index in the panels.
template <class T, class Write>
void for_each_in_column(const RightOperand& right, const PackedMatrix& packed, size_t column,
                        const Write& write) {
  const size_t step = packed.kernel->depth_step;
  const size_t padded_length = round_up(packed.segment_length, step);
  const size_t panel_size = packed.segments * padded_length * kPanelColumns;
  const size_t first = column / kPanelColumns * panel_size + column % kPanelColumns * step;
  const T* source = static_cast<const T*>(right.data) + column * right.column_stride;
  for (size_t tap = 0; tap < right.taps; ++tap) {
    size_t depth =
        tap / right.segment_taps * padded_length + tap % right.segment_taps * right.channels;
    for (size_t channel = 0; channel < right.channels; ++channel, ++depth) {
      const size_t in_step = depth & (step - 1);
      write(first + (depth - in_step) * kPanelColumns + in_step,
            source[tap + channel * right.channel_stride]);
    }
  }
}

template <class T>
void pack_floats(const RightOperand& right, PackedMatrix& packed) {
  auto* panels = reinterpret_cast<float*>(packed.planes[0].panels.data());
  for (size_t column = 0; column < right.columns; ++column) {
    const auto zero_point = static_cast<float>(right.affine.zero_point(column));
    for_each_in_column<T>(right, packed, column, [&](size_t index, T element) {
      panels[index] = static_cast<float>(element) - zero_point;
    });
  }
}

// The microkernels take signed weights, so digits are stored less 128.
template <class T>
void pack_digit(const RightOperand& right, size_t digit, PackedMatrix& packed) {
  constexpr int32_t kLowest = std::numeric_limits<T>::min();
  PackedMatrix::Plane& plane = packed.planes[digit];
  auto* panels = reinterpret_cast<int8_t*>(plane.panels.data());
  for (size_t column = 0; column < right.columns; ++column) {
    const int32_t zero_point = digit_of(right.affine.zero_point(column), kLowest, digit) - 128;
    uint32_t sum = 0;
    uint64_t magnitude = 0;
    for_each_in_column<T>(right, packed, column, [&](size_t index, T code) {
      const int32_t weight = digit_of(code, kLowest, digit) - 128;
      panels[index] = static_cast<int8_t>(weight);
      sum += static_cast<uint32_t>(weight - zero_point);
      magnitude += static_cast<uint32_t>(std::abs(weight - zero_point));
    });
    plane.zero_points[column] = zero_point;
    plane.column_sums[column] = sum;
    plane.has_zero_points |= zero_point != 0;
    packed.accumulator_bound = std::max(packed.accumulator_bound, 255 * magnitude);
  }
}

}  // namespace

void pack(const RightOperand& right, const Microkernel& kernel, PackedMatrix& packed) {
  const bool is_float = !is_integer(kernel);
  packed.kernel = &kernel;
  packed.columns = right.columns;
  packed.segment_length = right.segment_taps * right.channels;
  packed.segments = packed.segment_length == 0 ? 0 : right.taps / right.segment_taps;
  packed.accumulator_bound = 0;
  packed.scales.resize(right.columns);
  for (size_t i = 0; i < right.columns; ++i) packed.scales[i] = right.affine.scale(i);

  const uint64_t bytes = uint64_t{round_up(right.columns, kPanelColumns)} * packed.segments *
                         round_up(packed.segment_length, kernel.depth_step) *
                         (is_float ? sizeof(float) : 1);
  packed.planes.resize(is_float ? 1 : digit_count(right.dtype));
  for (PackedMatrix::Plane& plane : packed.planes) {
    if (plane.panels.data() == nullptr || plane.panels.size() < bytes) plane.panels = Buffer(bytes);
    // Padding must be zero: the microkernel multiplies it by whatever follows a segment.
    std::memset(plane.panels.data(), 0, static_cast<size_t>(bytes));
    plane.zero_points.assign(right.columns, 0);
    plane.column_sums.assign(right.columns, 0);
    plane.has_zero_points = false;
  }

  simd::visit_real_dtype(right.dtype, [&]<class T>(T) {
    if (is_float) return pack_floats<T>(right, packed);
    if constexpr (std::is_integral_v<T>) {
      for (size_t digit = 0; digit < sizeof(T); ++digit) pack_digit<T>(right, digit, packed);
    }
  });
}

void pack_for(DType left_dtype, const RightOperand& right, PackedMatrix& packed) {
  if (is_code(left_dtype) && is_code(right.dtype)) {
    pack(right, integer_microkernel(), packed);
    if (sums_fit(packed)) return;
  }
  pack(right, float_microkernel(), packed);
}

bool sums_fit(const PackedMatrix& right, const GemmOutput& output) {
  uint64_t bound = right.accumulator_bound;
  for (const Broadcast<int32_t>& bias : {output.bias, output.row_bias}) {
    int64_t largest = 0;
    for (const int64_t x : bias.values) largest = std::max(largest, std::abs(x));
    bound += static_cast<uint64_t>(largest);
  }
  return bound <= uint64_t{std::numeric_limits<int32_t>::max()};
}

}  // namespace quant8
