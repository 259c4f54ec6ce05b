#pragma once

#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/staging.h"

namespace quant8::inline kernels {

// One digit of the left operand times one plane of the right. Making it takes all the memory that
// it needs, so that threads can then multiply parts of it.
class BandProduct {
 public:
  BandProduct(const LeftOperand& left, size_t digit, const PackedMatrix& right,
              const PackedMatrix::Plane& plane, const GemmOutput& output, Scratch::Frame& frame,
              size_t band_height);

  // `target` is the start of the band's first row.
  void multiply(const Band& band, std::byte* target, size_t thread) const;

 private:
  void prepare_context(Scratch::Frame& frame);
  uint32_t row_sum(const std::byte* row) const;
  RowTerms row_terms(size_t index, const std::byte* row) const;
  void multiply_block(Tiles tiles, size_t thread) const;
  void multiply_narrow(const Tiles& tiles, size_t thread) const;

  TileContext context_{};
  const LeftOperand& left_;
  const PackedMatrix& right_;
  const PackedMatrix::Plane& plane_;
  const GemmOutput& output_;
  const Microkernel& kernel_;
  Staging staging_;
  size_t panel_bytes_;
  size_t block_panels_;
  const ColumnTerms* column_terms_ = nullptr;
  PerThread<const std::byte*> rows_;
  PerThread<RowTerms> row_terms_;
  PerThread<simd::U32x4> workspace_;
  PerThread<int16_t> widened_;
};

}  // namespace quant8::inline kernels
