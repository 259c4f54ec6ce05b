#include "kernels/gemm/staging.h"

#include "kernels/gemm/digits.h"
#include "kernels/simd/codes.h"

namespace quant8::inline kernels {
namespace {

constexpr size_t kBandBytes = 192 * 1024;

// The compiler vectorizes this for each pair of types.
template <class From, class To>
void extract_digit(const From* source, To* target, size_t count, size_t digit) {
  using Unsigned = std::make_unsigned_t<From>;
  constexpr auto kSignBit = static_cast<Unsigned>(std::numeric_limits<From>::min());
  constexpr uint8_t kFlip = std::is_same_v<To, int8_t> ? 128 : 0;
  const unsigned shift = sizeof(From) == 1 ? 0 : 8 * digit;
  for (size_t i = 0; i < count; ++i) {
    const auto biased = static_cast<Unsigned>(static_cast<Unsigned>(source[i]) ^ kSignBit);
    target[i] = static_cast<To>(static_cast<uint8_t>(biased >> shift) ^ kFlip);
  }
}

}  // namespace

Staging::Staging(const LeftOperand& left, DType dtype, size_t digit, Scratch::Frame& frame,
                 size_t most_output_rows)
    : left_(left), dtype_(dtype), digit_(digit) {
  const Window& window = left.window;
  // Folded weights multiply what follows a segment of odd length, so it must not change meanwhile.
  const bool takes_whole_pairs = digit == kWholeCode && window.channels % 2 == 0;
  const bool in_place = dtype == left.dtype && (dtype != DType::kInt16 || takes_whole_pairs) &&
                        window.channels == window.pixel_stride && !window.y.reads_padding() &&
                        !window.x.reads_padding();
  width_ = in_place ? window.x.input : window.x.span(window.x.output);
  pixel_bytes_ = window.channels * size_of(dtype);
  row_bytes_ = width_ * pixel_bytes_;
  if (!in_place) {
    bands_ = {frame, uint64_t{window.y.span(most_output_rows)} * width_ * pixel_bytes_};
  }
}

size_t Staging::band_height(const Window& window, size_t bytes_per_element) {
  const uint64_t bytes_per_row = uint64_t{window.x.span(window.x.output)} * window.y.stride *
                                 window.channels * bytes_per_element;
  const auto height = static_cast<size_t>(kBandBytes / std::max<uint64_t>(bytes_per_row, 1));
  return std::min(std::max<size_t>(height, 4), window.y.output);
}

int32_t Staging::zero_point(size_t row) const {
  if (dtype_ == DType::kFloat32) return 0;
  if (digit_ == kWholeCode) return left_.affine.zero_point(row) - lowest_code(left_.dtype) - 32768;
  return staged_digit(left_.affine.zero_point(row), left_.dtype, digit_, dtype_);
}

void Staging::convert_run(const std::byte* source, std::byte* target, size_t count,
                          size_t row) const {
  if (dtype_ == DType::kFloat32) {
    convert(source, {left_.dtype, 1, left_.affine.zero_point(row)}, target, {}, count);
    return;
  }
  simd::visit_real_dtype(left_.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const auto* codes = reinterpret_cast<const T*>(source);
      if (sizeof(T) == 2 && digit_ == kWholeCode) {
        std::transform(codes, codes + count, reinterpret_cast<int16_t*>(target), [](T code) {
          return static_cast<int16_t>(code - std::numeric_limits<T>::min() - 32768);
        });
      } else if (dtype_ == DType::kInt16) {
        extract_digit(codes, reinterpret_cast<int16_t*>(target), count, digit_);
      } else if (dtype_ == DType::kInt8) {
        extract_digit(codes, reinterpret_cast<int8_t*>(target), count, digit_);
      } else {
        extract_digit(codes, reinterpret_cast<uint8_t*>(target), count, digit_);
      }
    }
  });
}

void Staging::pad(std::byte* target, size_t pixels) const {
  if (dtype_ == DType::kInt16) {
    std::fill_n(reinterpret_cast<int16_t*>(target), pixels * left_.window.channels,
                static_cast<int16_t>(zero_point(0)));
  } else if (pixels > 0) {
    std::memset(target, zero_point(0), pixels * pixel_bytes_);
  }
}

const std::byte* Staging::stage(size_t first, size_t output_rows, size_t thread) const {
  const auto& [y, x, channels, pixel_stride] = left_.window;
  const auto* image = static_cast<const std::byte*>(left_.data);
  const size_t source_pixel_bytes = pixel_stride * size_of(left_.dtype);
  const size_t top = first * y.stride;
  if (!bands_) return image + top * row_bytes_;
  std::byte* band = bands_[thread];

  const size_t before = std::min(x.pad_before, width_);
  const size_t inside = std::min(x.input, width_ - before);
  for (size_t i = 0; i < y.span(output_rows); ++i) {
    std::byte* target = band + i * row_bytes_;
    const size_t row = top + i - y.pad_before;  // wraps above the image
    if (row >= y.input) {
      pad(target, width_);
      continue;
    }
    pad(target, before);
    target += before * pixel_bytes_;
    const std::byte* source = image + row * x.input * source_pixel_bytes;
    if (channels == pixel_stride) {
      convert_run(source, target, inside * channels, row);
    } else {
      for (size_t pixel = 0; pixel < inside; ++pixel) {
        convert_run(source + pixel * source_pixel_bytes, target + pixel * pixel_bytes_, channels,
                    row);
      }
    }
    pad(target + inside * pixel_bytes_, width_ - before - inside);
  }
  return band;
}

std::span<const std::byte*> Staging::stage_windows(const Band& band, const std::byte** corners,
                                                   size_t thread) const {
  const std::byte* row = stage(band.first_row, band.height, thread);
  const size_t width = left_.window.x.output;
  const size_t step = left_.window.x.stride * pixel_bytes_;
  const size_t row_step = left_.window.y.stride * row_bytes_;
  for (size_t y = 0; y < band.height; ++y, row += row_step) {
    for (size_t x = 0; x < width; ++x) corners[y * width + x] = row + x * step;
  }
  return {corners, band.height * width};
}

std::span<const size_t> Staging::segment_offsets(size_t segments, Scratch::Frame& frame) const {
  const size_t per_row = left_.window.x.taps / taps_per_segment(left_.window.x);
  auto* offsets = frame.take<size_t>(segments);
  for (size_t i = 0; i < segments; ++i) offsets[i] = tap_offset(i / per_row, i % per_row);
  return {offsets, segments};
}

}  // namespace quant8::inline kernels
