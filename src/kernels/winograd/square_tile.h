#pragma once

// The tiles of Winograd's algorithm for 3 by 3 taps: `side` by `side` neighbouring windows, which
// read two more pixels each way.

#include "kernels/winograd/transforms.h"

namespace quant8::inline kernels {

inline bool has_square_tiles(const Window& window, size_t side) {
  const auto fits = [&](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output >= side;
  };
  return fits(window.y) && fits(window.x);
}

inline size_t square_count(const Window& window, size_t side) {
  return divide_up(window.y.output, side) * divide_up(window.x.output, side);
}

// At an uneven edge of the image, a tile moves back to overlap the one before it.
class SquareTile {
 public:
  SquareTile(const Window& window, size_t side, size_t index)
      : window_(window),
        side_(side),
        own_top_(index / divide_up(window.x.output, side) * side),
        own_left_(index % divide_up(window.x.output, side) * side),
        top_(std::min(own_top_, window.y.output - side)),
        left_(std::min(own_left_, window.x.output - side)) {}

  size_t output_row(size_t y, size_t x) const { return (top_ + y) * window_.x.output + left_ + x; }

  // Whether no earlier tile has that window. Floats round differently in the two.
  bool owns(size_t y, size_t x) const { return top_ + y >= own_top_ && left_ + x >= own_left_; }

  // Row by row. `padding` stands for each pixel outside the image.
  void locate_reads(const void* image, size_t pixel_bytes, const uint8_t* padding,
                    TileReads& reads) const {
    const auto& [y, x, channels, pixel_stride] = window_;
    const uint8_t** read = reads.data();
    // These wrap before the image.
    for (size_t i = 0, row = top_ - y.pad_before; i < side_ + 2; ++i, ++row) {
      for (size_t j = 0, column = left_ - x.pad_before; j < side_ + 2; ++j, ++column) {
        *read++ = row < y.input && column < x.input
                      ? static_cast<const uint8_t*>(image) + (row * x.input + column) * pixel_bytes
                      : padding;
      }
    }
  }

 private:
  const Window& window_;
  size_t side_;
  size_t own_top_;
  size_t own_left_;
  size_t top_;
  size_t left_;
};

}  // namespace quant8::inline kernels
