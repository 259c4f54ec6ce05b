#include "kernels/gemm/post_ops.h"

#include "kernels/elementwise/lookup.h"
#include "kernels/simd/codes.h"

namespace quant8::inline kernels {
namespace {

using namespace simd;

[[gnu::noinline]] void add_floats(const Clamp& clamp, const float* addend, float* sum,
                                  size_t count) {
  const Saturator saturator =
      Saturator::make(static_cast<float>(clamp.lowest), static_cast<float>(clamp.highest), 0);
  for (size_t i = 0; i < count; i += kGroup) {
    const Floats a = load_centered(sum + i, {});
    const Floats b = load_centered(addend + i, {});
    saturator.write_some(sum + i, {a.low + b.low, a.high + b.high}, count - i);
  }
}

// Flipping the top bit makes int8 codes uint8, so one loop serves every mix of the two. Under the
// exponent of 2^23, a code is a float with no conversion.
class Dequantizer {
 public:
  explicit Dequantizer(const Encoding& encoding)
      : flip_(U8x16{} + static_cast<uint8_t>(lowest_code(encoding.dtype))),
        zero_(
            splat(kPower + static_cast<float>(encoding.zero_point - lowest_code(encoding.dtype)))),
        scale_(splat(encoding.scale)) {}

  std::array<F32x4, 4> read(const std::byte* codes) const {
    const auto exponent = as<U16x8>(constant_16<std::bit_cast<int32_t>(kPower) / 65536>);
    const auto [low, high] = interleave(load<U8x16>(codes) ^ flip_, as<U8x16>(constant_16<0>));
    const auto [a, b] = interleave(as<U16x8>(low), exponent);
    const auto [c, d] = interleave(as<U16x8>(high), exponent);
    const auto real = [&](U16x8 bits) { return (as<F32x4>(bits) - zero_) * scale_; };
    return {real(a), real(b), real(c), real(d)};
  }

 private:
  static constexpr float kPower = 8388608.0F;

  U8x16 flip_;
  F32x4 zero_;
  F32x4 scale_;
};

[[gnu::noinline]] void add_codes(const PostOps::Residual& residual, const std::byte* addend,
                                 std::byte* sum, size_t rows, size_t count, size_t stride) {
  const Dequantizer own(residual.own);
  const Dequantizer other(residual.addend.encoding);
  const Encoding result = residual.sum.encoding;
  const auto saturator = ByteSaturator::make(
      Saturator::make(static_cast<float>(residual.clamp.lowest),
                      static_cast<float>(residual.clamp.highest), result.zero_point),
      result.dtype);
  // One loop would be too long a chain for the processor to overlap its rounds.
  constexpr size_t kStep = sizeof(U8x16);
  Floats quotients[kChunk / kGroup];
  for (; rows > 0; --rows, addend += stride, sum += stride) {
    for (size_t first = 0; first < count; first += kChunk) {
      const size_t last = std::min(first + kChunk, count);
      Floats* next = quotients;
      for (size_t i = first; i < last; i += kStep, next += 2) {
        const std::array x = own.read(sum + i);
        const std::array y = other.read(addend + i);
        const auto quotient = [&](size_t part) { return (x[part] + y[part]) / result.scale; };
        next[0] = {quotient(0), quotient(1)};
        next[1] = {quotient(2), quotient(3)};
      }
      next = quotients;
      for (size_t i = first; i < last; i += kStep, next += 2) {
        const U8x16 codes =
            saturator.to_codes(ByteSaturator::raised(next[0]), ByteSaturator::raised(next[1]));
        if (last - i >= kStep) {
          store(sum + i, codes);
        } else {
          const auto bytes = as<std::array<uint8_t, kStep>>(codes);
          copy_few(sum + i, bytes.data(), last - i);
        }
      }
    }
  }
}

}  // namespace

void PostOps::apply(std::byte* block, size_t rows, size_t width, size_t stride) const {
  if (is_empty()) return;
  if (width == stride) width *= std::exchange(rows, 1);
  for (size_t row = 0; table != nullptr && row < rows; ++row)
    look_up_in_place(table, reinterpret_cast<uint8_t*>(block + row * stride), width);
  if (residual.addend.data == nullptr) return;
  const std::byte* addend = residual.addend.data + (block - residual.sum.data);
  if (!residual.sum.is_float()) return add_codes(residual, addend, block, rows, width, stride);
  for (; rows > 0; --rows, block += stride, addend += stride) {
    add_floats(residual.clamp, reinterpret_cast<const float*>(addend),
               reinterpret_cast<float*>(block), width / sizeof(float));
  }
}

}  // namespace quant8::inline kernels
