#pragma once

#include "base/parallel.h"
#include "kernels/gemm/gemm.h"

namespace quant8::inline kernels {

// Some rows of an output image, and a strip of its columns.
struct Band {
  size_t first_row;
  size_t height;
  size_t first_panel;
  size_t last_panel;
};

// Presents a few rows of an image at a time, padded and in the dtype that a microkernel reads.
// Each element is converted once, however many windows hold it. An image that needs no change is
// read in place.
//
// As float32, elements are (code - zero point). Otherwise they are one digit of each code
// (see digits.h), less 128 as int8, or the whole code.
class Staging {
 public:
  Staging(const LeftOperand& left, DType dtype, size_t digit, Scratch::Frame& frame,
          size_t most_output_rows);

  // How many rows of output make a band that stays in the cache.
  static size_t band_height(const Window& window, size_t bytes_per_element);

  // Returns the top left corner of the first window of output row `first`.
  const std::byte* stage(size_t first, size_t output_rows, size_t thread) const;

  // The same for a band, with the corner of each of its windows written to `corners`.
  std::span<const std::byte*> stage_windows(const Band& band, const std::byte** corners,
                                            size_t thread) const;

  // How far each segment of a window is from its corner, in bytes.
  std::span<const size_t> segment_offsets(size_t segments, Scratch::Frame& frame) const;

  size_t row_bytes() const { return row_bytes_; }

  // How far a tap is from the corner of its window, in bytes.
  size_t tap_offset(size_t y, size_t x) const {
    return y * left_.window.y.dilation * row_bytes_ + x * left_.window.x.dilation * pixel_bytes_;
  }

  // The zero point of the staged elements.
  int32_t zero_point(size_t row) const;

 private:
  void convert_run(const std::byte* source, std::byte* target, size_t count, size_t row) const;
  void pad(std::byte* target, size_t pixels) const;

  const LeftOperand& left_;
  DType dtype_;
  size_t digit_;
  size_t width_;
  size_t pixel_bytes_;
  size_t row_bytes_;
  PerThread<std::byte> bands_;  // none when reading in place
};

}  // namespace quant8::inline kernels
