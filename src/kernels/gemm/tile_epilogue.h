#pragma once

// The epilogue of a tile whose sums are still in registers.

#include "kernels/gemm/microkernel.h"

namespace quant8::inline kernels::microkernel {

using namespace simd;

template <class Body>
[[gnu::always_inline]] inline void unroll(std::integral_constant<size_t, 1> /*rows*/,
                                          const Body& body) {
  body(0);
}

template <class Body>
[[gnu::always_inline]] inline void unroll(std::integral_constant<size_t, 2> /*panels*/,
                                          const Body& body) {
  body(0), body(1);
}

template <class Body>
[[gnu::always_inline]] inline void unroll(std::integral_constant<size_t, 4> /*rows*/,
                                          const Body& body) {
  body(0), body(1), body(2), body(3);
}

inline Floats scaled(F32x4 low, F32x4 high, const ColumnTerms& columns) {
  return {low * columns.scale[0], high * columns.scale[1]};
}

inline Floats scaled(U32x4 low, U32x4 high, const ColumnTerms& columns) {
  return scaled(to_float(as<I32x4>(low)), to_float(as<I32x4>(high)), columns);
}

inline U32x4 with_row_terms(U32x4 sum, const RowTerms& row, const ColumnTerms& columns,
                            size_t half) {
  return sum + row.bias - row.sum * columns.zero_point[half] - row.zero_point * columns.sum[half];
}

// Staging and packing have subtracted the zero points already.
inline F32x4 with_row_terms(F32x4 sum, const RowTerms& row, const ColumnTerms& /*columns*/,
                            size_t /*half*/) {
  return sum + static_cast<float>(static_cast<int32_t>(row.bias));
}

inline I32x4 clamped_sum(U32x4 sum, const TileContext& context) {
  const auto x = as<I32x4>(sum);
  const I32x4 raised = x < context.lowest_sum ? context.lowest_sum : x;
  return raised > context.highest_sum ? context.highest_sum : raised;
}

// `target_of` gives a row's address. The kinds of output are branches and not variants of each
// loop, since a branch that never changes costs nothing beside the code that those would take.
template <size_t Rows>
[[gnu::always_inline]] inline void write_tile(const TileContext& context,
                                              const ColumnTerms& columns, const RowTerms* row_terms,
                                              Floats (&x)[Rows], const auto& target_of) {
  constexpr std::integral_constant<size_t, Rows> kRows;
  if (context.store == Store::kBytes) {
    if (!columns.is_bounded) unroll(kRows, [&](size_t r) { x[r] = ByteSaturator::raised(x[r]); });
    const ByteSaturator saturator = context.bytes;
    if constexpr (Rows == 1) {
      store_low_half(target_of(0), saturator.to_codes(x[0], x[0]));
    } else {
      store_halves(target_of(0), target_of(1), saturator.to_codes(x[0], x[1]));
      store_halves(target_of(2), target_of(3), saturator.to_codes(x[2], x[3]));
    }
  } else if (context.store == Store::kFloats) {
    const Saturator saturator = context.saturator;
    unroll(kRows, [&](size_t r) { saturator.write<float>(target_of(r), x[r]); });
  } else {
    I16x8 codes[Rows];
    unroll(kRows, [&](size_t r) {
      codes[r] = (row_terms != nullptr ? row_terms[r].saturator : context.saturator).to_bits(x[r]);
    });
    if (context.output_size == 2)
      return unroll(kRows, [&](size_t r) { store(target_of(r), codes[r]); });
    unroll(kRows, [&](size_t r) {
      const I16x8 bits = codes[r] & constant_16<255>;
      store_low_half(target_of(r), narrow_to_uint8(bits, bits));
    });
  }
}

// `row_of` gives the address of a row's column 0.
template <size_t Rows, class Sum>
[[gnu::always_inline]] inline void finish_tile(const TileContext& context,
                                               const ColumnTerms& columns,
                                               const RowTerms* row_terms, Sum (&low)[Rows],
                                               Sum (&high)[Rows], const auto& row_of) {
  constexpr std::integral_constant<size_t, Rows> kRows;
  const size_t offset = columns.first_column * context.output_size;
  const auto target_of = [&](size_t r) { return row_of(r) + offset; };
  if (context.has_row_offsets) {
    unroll(kRows, [&](size_t r) {
      low[r] = with_row_terms(low[r], row_terms[r], columns, 0);
      high[r] = with_row_terms(high[r], row_terms[r], columns, 1);
    });
  }
  if constexpr (std::is_same_v<Sum, U32x4>) {
    if (context.store == Store::kSums) {
      return unroll(kRows, [&](size_t r) {
        store(target_of(r), clamped_sum(low[r], context));
        store(target_of(r) + sizeof(I32x4), clamped_sum(high[r], context));
      });
    }
  }
  Floats x[Rows];
  unroll(kRows, [&](size_t r) { x[r] = scaled(low[r], high[r], columns); });
  if (context.has_row_scales) {
    unroll(kRows, [&](size_t r) {
      const RowTerms& row = row_terms[r];
      x[r] = {x[r].low * row.scale + columns.bias[0] * row.bias_scale,
              x[r].high * row.scale + columns.bias[1] * row.bias_scale};
    });
  } else if (context.has_real_bias) {
    unroll(kRows,
           [&](size_t r) { x[r] = {x[r].low + columns.bias[0], x[r].high + columns.bias[1]}; });
  }
  write_tile(context, columns, row_terms, x, target_of);
}

// `sums` has two vectors for each of the row's panels.
template <class Sum>
[[gnu::noinline]] void finish_row(const TileContext& context, const Tiles& row, const Sum* sums) {
  for (const ColumnTerms& columns : std::span(row.column_terms, row.panel_count)) {
    Sum low[] = {*sums++};
    Sum high[] = {*sums++};
    finish_tile(context, columns, row.row_terms, low, high, [&](size_t) { return row.output; });
  }
}

}  // namespace quant8::inline kernels::microkernel
