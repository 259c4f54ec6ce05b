#pragma once

#include <catch2/catch.hpp>
#include <random>

#include "base/qtype.h"
#include "base/tensor.h"

namespace quant8::test {

// Seeded, so that every failure can be repeated.
class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  // Both ends are included.
  int integer(int lowest, int highest) {
    return std::uniform_int_distribution(lowest, highest)(engine_);
  }
  size_t index(size_t count) {
    return static_cast<size_t>(integer(0, static_cast<int>(count) - 1));
  }
  bool one_in(int count) { return integer(1, count) == 1; }
  float real(float lowest, float highest) {
    return std::uniform_real_distribution(lowest, highest)(engine_);
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[index(choices.size())];
  }

  template <class Items>
  void shuffle(Items& items) {
    std::shuffle(items.begin(), items.end(), engine_);
  }

  // Half of them are the dtype's ends, where saturation and sign errors show.
  int code(DType dtype) {
    if (one_in(2)) return pick({lowest_code(dtype), highest_code(dtype)});
    return integer(lowest_code(dtype), highest_code(dtype));
  }

  Tensor tensor(DType dtype, const Shape& shape) {
    const Tensor result = Tensor::allocate(dtype, shape);
    visit_dtype(dtype, [&]<class T>(T) {
      for (T& x : result.values<T>())
        x = dtype == DType::kFloat32 ? static_cast<T>(real(-1, 1)) : static_cast<T>(code(dtype));
    });
    return result;
  }

 private:
  std::mt19937 engine_;
};

inline std::vector<double> numbers(const Tensor& tensor) {
  std::vector<double> result(tensor.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = tensor.number(i);
  return result;
}

inline double saturated(double code, DType dtype) {
  return std::clamp<double>(code, lowest_code(dtype), highest_code(dtype));
}

inline constexpr std::array kCodeDTypes = {DType::kUint8, DType::kInt8, DType::kUint16,
                                           DType::kInt16};

}  // namespace quant8::test
