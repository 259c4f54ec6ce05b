#include <cstdlib>

#include "kernels/gemm/digits.h"
#include "kernels/gemm/folded_weights.h"
#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/warm_up.h"

namespace quant8::inline kernels {
namespace {

// Fills one panel with `convert(element, column in the panel)`. It leaves the padding alone.
template <size_t Step, class From, class To, class Convert>
[[gnu::noinline]] void gather_panel(const RightOperand& right, size_t first_column, To* panel,
                                    const Convert& convert) {
  const size_t padded_length = round_up(right.segment_taps * right.channels, Step);
  const size_t width = std::min(kPanelColumns, right.columns);
  const size_t column_stride = right.column_stride;
  const size_t channel_stride = right.channel_stride;
  for (size_t tap = 0; tap < right.taps; ++tap) {
    const From* source = static_cast<const From*>(right.data) + first_column * column_stride + tap;
    size_t depth =
        tap / right.segment_taps * padded_length + tap % right.segment_taps * right.channels;
    for (const size_t end = depth + right.channels; depth < end;
         ++depth, source += channel_stride) {
      To* target = panel + depth / Step * Step * kPanelColumns + depth % Step;
      if (Step == 1 && column_stride == 1 && width == kPanelColumns) {
        // A row of floats is two vectors.
        To row[kPanelColumns];
        for (size_t i = 0; i < kPanelColumns; ++i) row[i] = convert(source[i], i);
        std::memcpy(target, row, sizeof(row));
      } else if (width == kPanelColumns) {
#pragma GCC unroll 8
        for (size_t i = 0; i < kPanelColumns; ++i)
          target[i * Step] = convert(source[i * column_stride], i);
      } else {
#pragma GCC unroll 1
        for (size_t i = 0; i < width; ++i) target[i * Step] = convert(source[i * column_stride], i);
      }
    }
  }
}

template <class T>
void pack_floats(const RightOperand& right, PackedMatrix& packed) {
  auto* panel = reinterpret_cast<float*>(packed.planes[0].panels.data());
  for (size_t i = 0; i < panel_count(right.columns); ++i, panel += packed.panel_size()) {
    const size_t first = first_column_of(i, right.columns);
    gather_panel<1, T>(right, first, panel, [&](T element, size_t column) {
      if constexpr (std::is_same_v<T, float>) return element;
      return static_cast<float>(element) -
             static_cast<float>(right.affine.zero_point(first + column));
    });
  }
}

simd::I16x8 pair_sums(simd::I8x16 weights) {
  using namespace simd;
  return (as<I16x8>(as<U16x8>(weights) << 8) >> 8) + (as<I16x8>(weights) >> 8);
}

// Where a pair of weights is more than the kernel can add, its second weight moves to an excess
// step. A pair with a zero is exact on every engine. Where two steps' pairs are more than it can
// add, the second pair moves.
[[gnu::noinline]] void split_off_excess(const PackedMatrix& packed, int8_t* panel,
                                        PackedMatrix::Plane& plane) {
  using namespace simd;
  const I16x8 lowest = I16x8{} + packed.kernel->exact_pairs.lowest;
  const I16x8 highest = I16x8{} + packed.kernel->exact_pairs.highest;
  for (size_t half = 0; half < 2; ++half) {
    int8_t* step = panel + half * sizeof(I16x8);
    for (uint32_t segment = 0; segment < packed.segments; ++segment) {
      for (uint32_t offset = 0; offset < packed.segment_length;
           offset += 4, step += 2 * sizeof(I16x8)) {
        const auto move_out = [&](U16x8 mask) {
          const U16x8 moved = load<U16x8>(step) & mask;
          if (const auto [low, high] = as<std::array<uint64_t, 2>>(moved); (low | high) == 0)
            return;
          store(step, load<U16x8>(step) ^ moved);
          plane.excess.push_back({as<std::array<int8_t, 16>>(moved), segment, offset});
        };
        const I16x8 sum = pair_sums(load<I8x16>(step));
        move_out(as<U16x8>((sum < lowest) | (sum > highest)) << 8);
        if (!packed.kernel->adds_two_steps || offset % 8 == 0) continue;
        const auto sum_of_four = [&](const auto& part) {
          return pair_sums(part(load<I8x16>(step - 2 * sizeof(I16x8)))) +
                 pair_sums(part(load<I8x16>(step)));
        };
        const I16x8 positive = sum_of_four([](I8x16 x) { return x & (x > 0); });
        const I16x8 negative = sum_of_four([](I8x16 x) { return x & (x < 0); });
        move_out(as<U16x8>((negative < lowest) | (positive > highest)));
      }
    }
    plane.excess_ends.push_back(static_cast<uint32_t>(plane.excess.size()));
  }
}

// Sets the sums of a panel's columns, and returns their part in `largest_magnitude`.
[[gnu::noinline]] uint64_t sum_columns(const PackedMatrix& packed, const int8_t* panel,
                                       size_t first, PackedMatrix::Plane& plane) {
  using namespace simd;
  const size_t step = packed.kernel->depth_step;
  const size_t width = std::min(kPanelColumns, packed.columns);
  const size_t line = step * kPanelColumns;
  const size_t lines = packed.panel_size() / line;
  std::array<int64_t, kPanelColumns> sums{};
  std::array<int64_t, kPanelColumns> magnitudes{};
  for (size_t part = 0; part < line; part += kGroup) {
    I16x8 zero_points{};
    for (size_t i = 0; i < kGroup; ++i)
      zero_points[i] =
          static_cast<int16_t>(plane.zero_points[first + std::min((part + i) / step, width - 1)]);
    // 128 differences of 9 bits fit 16.
    for (size_t done = 0; done < lines; done += 128) {
      I16x8 sum{};
      I16x8 magnitude{};
      for (size_t i = done; i < std::min(done + 128, lines); ++i) {
        const I16x8 weights = load_widen(panel + i * line + part) - zero_points;
        sum += weights;
        magnitude += __builtin_elementwise_abs(weights);
      }
      for (size_t i = 0; i < kGroup; ++i) {
        sums[(part + i) / step] += sum[i];
        magnitudes[(part + i) / step] += magnitude[i];
      }
    }
  }
  const auto padding = static_cast<int64_t>(lines * step - packed.segments * packed.segment_length);
  int64_t largest = 0;
  for (size_t i = 0; i < width; ++i) {
    const int32_t zero_point = plane.zero_points[first + i];
    const int64_t sum = sums[i] + padding * zero_point;
    plane.column_sums[first + i] = static_cast<uint32_t>(sum);
    largest =
        std::max(largest, (magnitudes[i] - padding * std::abs(zero_point) + std::abs(sum)) / 2);
  }
  return static_cast<uint64_t>(largest);
}

// The microkernels take signed weights, so digits are stored less 128.
template <class T>
bool pack_digit(const RightOperand& right, size_t digit, float most_excess, PackedMatrix& packed) {
  constexpr T kLowest = std::numeric_limits<T>::min();
  const auto weight_of = [digit](int32_t code, size_t /*column*/ = 0) {
    return static_cast<int8_t>(digit_of(code, kLowest, sizeof(T) == 1 ? 0 : digit) - 128);
  };
  PackedMatrix::Plane& plane = packed.planes[digit];
  for (size_t column = 0; column < right.columns; ++column) {
    plane.zero_points[column] = int32_t{weight_of(right.affine.zero_point(column))};
    plane.has_zero_points |= plane.zero_points[column] != 0;
  }
  auto* panel = reinterpret_cast<int8_t*>(plane.panels.data());
  for (size_t i = 0; i < panel_count(right.columns); ++i, panel += packed.panel_size()) {
    const size_t first = first_column_of(i, right.columns);
    if (packed.kernel->depth_step == 2) {
      gather_panel<2, T>(right, first, panel, weight_of);
    } else {
      gather_panel<4, T>(right, first, panel, weight_of);
    }
    packed.largest_magnitude =
        std::max(packed.largest_magnitude, sum_columns(packed, panel, first, plane));
    if (packed.kernel->is_folded()) folded::fold(panel, packed.panel_size());
    if (packed.kernel->exact_pairs == PairSums{}) continue;
    split_off_excess(packed, panel, plane);
    // Judging by the first few panels would refuse too often, and by all would waste a packing.
    constexpr size_t kLeastSample = 8;
    const size_t panels = std::min(std::max(i + 1, kLeastSample), panel_count(right.columns));
    const size_t half_steps = panels * (packed.panel_size() / sizeof(simd::I8x16));
    if (static_cast<double>(plane.excess.size()) > double{most_excess} * half_steps) return false;
  }
  if (plane.excess.empty()) plane.excess_ends.clear();
  return true;
}

// Whether few of a sample of the weights use their eighth bit. It spares most a trial packing.
bool seems_small(const RightOperand& right) {
  constexpr size_t kSample = 256;
  constexpr size_t kMostLarge = 4;
  if (!is_8_bit(right.dtype) || right.columns * right.channels == 0) return false;
  const uint8_t flip = right.dtype == DType::kUint8 ? 128 : 0;
  size_t large = 0;
  for (size_t i = 0; i < kSample; ++i) {
    const size_t place =
        i % right.columns * right.column_stride + i * 37 % right.channels * right.channel_stride;
    const auto weight = static_cast<int8_t>(static_cast<const uint8_t*>(right.data)[place] ^ flip);
    large += std::abs(weight) > 64 ? 1 : 0;
  }
  return large <= kMostLarge;
}

void slice_for_whole_codes(const RightOperand& right, PackedMatrix& packed) {
  // An eighth is spare, since channels differ. A slice that still overflows takes two passes.
  constexpr uint64_t kMostMagnitude = std::numeric_limits<int32_t>::max() / 65535 * 7 / 8;
  const auto count = static_cast<size_t>(packed.largest_magnitude / kMostMagnitude + 1);
  const size_t width = round_up(divide_up(right.channels, count), 2);
  RightOperand slice = right;
  for (size_t first = 0; first < right.channels; first += width) {
    slice.data = static_cast<const std::byte*>(right.data) + first * right.channel_stride;
    slice.channels = std::min(width, right.channels - first);
    pack(slice, *packed.kernel, packed.slices.emplace_back());
  }
  packed.planes[0].panels = {};
}

}  // namespace

size_t PackedMatrix::panel_size() const {
  return segments * round_up(segment_length, kernel->depth_step) * kPanelColumns;
}

bool pack(const RightOperand& right, const Microkernel& kernel, PackedMatrix& packed,
          float most_excess) {
  warm_up(kernel);
  const bool is_float = !is_integer(kernel);
  packed.kernel = &kernel;
  packed.columns = right.columns;
  packed.segment_length = right.segment_taps * right.channels;
  packed.segments = packed.segment_length == 0 ? 0 : right.taps / right.segment_taps;
  packed.largest_magnitude = 0;
  packed.channels = right.channels;
  packed.slices.clear();
  packed.scales.resize(right.columns);
  for (size_t i = 0; i < right.columns; ++i) packed.scales[i] = right.affine.scale(i);

  const size_t padded_length = round_up(packed.segment_length, kernel.depth_step);
  if (kernel.adds_two_steps && padded_length % (2 * kernel.depth_step) != 0) return false;
  const uint64_t bytes = uint64_t{round_up(right.columns, kPanelColumns)} * packed.segments *
                         padded_length * (is_float ? sizeof(float) : 1);
  packed.planes.resize(is_float ? 1 : digit_count(right.dtype));
  for (PackedMatrix::Plane& plane : packed.planes) {
    // Narrowing for pairs reads up to three steps past the end, of which the slack has two.
    if (plane.panels.size() < bytes + folded::kStepBytes)
      plane.panels = Buffer(bytes + folded::kStepBytes);
    // Padding must be zero: the microkernel multiplies it by whatever follows a segment.
    if (padded_length != packed.segment_length || right.columns < kPanelColumns)
      std::memset(plane.panels.data(), 0, static_cast<size_t>(bytes));
    plane.zero_points.assign(right.columns, 0);
    plane.column_sums.assign(right.columns, 0);
    plane.has_zero_points = false;
    plane.excess.clear();
    plane.excess_ends.clear();
  }

  bool is_packed = true;
  simd::visit_real_dtype(right.dtype, [&]<class T>(T) {
    if (is_float) return pack_floats<T>(right, packed);
    if constexpr (std::is_integral_v<T>) {
      for (size_t digit = 0; digit < sizeof(T) && is_packed; ++digit)
        is_packed = pack_digit<T>(right, digit, most_excess, packed);
    }
  });
  return is_packed;
}

void pack_codes(DType left_dtype, const RightOperand& right, PackedMatrix& packed) {
  // With more excess steps, it pays to judge the pairs by the left operand instead (pair_gemm.h).
  constexpr float kMostExcess = 0.06F;
  const Microkernel* pairs = pair_microkernel();
  // Pairs save less than Winograd's algorithm does, or than a second pass for 16-bit codes costs.
  if (pairs != nullptr && is_8_bit(left_dtype) && !right.suits_winograd && seems_small(right) &&
      (pack(right, *pairs->with_two_steps, packed, kMostExcess) ||
       pack(right, *pairs, packed, kMostExcess)))
    return;
  pack(right, integer_microkernel(), packed);
  // Winograd's algorithm on each digit takes less than one plain pass.
  const bool takes_digits =
      right.suits_winograd && right.segment_taps == 3 && right.taps == 9 && right.channels % 2 == 0;
  if (!is_8_bit(left_dtype) && is_8_bit(right.dtype) && !takes_digits &&
      packed.kernel->takes_whole_codes() && !sums_fit(packed, {}, 16))
    slice_for_whole_codes(right, packed);
}

void pack_for(DType left_dtype, const RightOperand& right, PackedMatrix& packed) {
  if (is_code(left_dtype) && is_code(right.dtype)) {
    pack_codes(left_dtype, right, packed);
    if (sums_fit(packed)) return;
  }
  pack(right, float_microkernel(), packed);
}

uint64_t largest_sum_of(const PackedMatrix& right, const GemmOutput& output, size_t left_bits) {
  uint64_t bound = right.largest_magnitude * ((1U << left_bits) - 1);
  for (const Broadcast<int32_t>& bias : {output.bias, output.row_bias}) {
    uint32_t largest = 0;
    for (const int32_t x : bias.values) {
      const auto bits = static_cast<uint32_t>(x);
      largest = std::max(largest, x < 0 ? 0 - bits : bits);
    }
    bound += largest;
  }
  return bound;
}

bool sums_fit(const PackedMatrix& right, const GemmOutput& output, size_t left_bits) {
  return largest_sum_of(right, output, left_bits) <= uint64_t{std::numeric_limits<int32_t>::max()};
}

}  // namespace quant8::inline kernels
