#pragma once

#include "base/parallel.h"
#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/staging.h"

namespace quant8::inline kernels {

// How threads share a product: in bands of rows while those stay long enough, and then in strips of
// columns too.
class Bands {
 public:
  Bands(const Window& window, const PackedMatrix& right, size_t bytes_per_staged_element);

  size_t height() const { return height_; }

  // Calls `product.multiply(band, start of its first output row, thread)` for each.
  template <class Product>
  void multiply(const Product& product, const GemmOutput& output) const {
    const size_t row_bytes = window_.x.output * output.row_stride * size_of(output.dtype);
    parallel_for(count_, [&](size_t task, size_t thread) {
      const Band band = at(task);
      product.multiply(band, static_cast<std::byte*>(output.data) + band.first_row * row_bytes,
                       thread);
    });
  }

 private:
  Band at(size_t task) const;

  const Window& window_;
  size_t panels_;
  size_t height_;
  size_t strips_;
  size_t count_;
};

}  // namespace quant8::inline kernels
