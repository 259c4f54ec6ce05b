#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace quant8 {

// How stored elements stand for real numbers: real = (code - zero_point) * scale.
// The default is plain float32.
struct Encoding {
  DType dtype = DType::kFloat32;
  float scale = 1;
  int32_t zero_point = 0;
  uint8_t bits = 0;  // how many of the dtype's the codes use, or 0 for all

  int32_t lowest() const;
  int32_t highest() const;
  // The zero point of symmetric codes.
  int32_t middle() const { return (lowest() + highest() + 1) / 2; }
  bool operator==(const Encoding&) const = default;
};

// Bounds on values, such as those of a fused Relu.
struct Clamp {
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();

  bool operator==(const Clamp&) const = default;
};

// An Encoding for a whole tensor, for each index along `axis`, or for each block along it.
struct QType {
  DType dtype = DType::kFloat32;
  std::vector<float> scales = {1};
  std::vector<int32_t> zero_points = {0};  // as many as `scales`
  std::optional<size_t> axis;
  // If not 0, the scales have the tensor's shape, with one for each so many elements along `axis`.
  size_t block_size = 0;
  uint8_t bits = 0;
  StorageType storage_type = StorageType::kNone;  // for 4-bit codes, which `dtype` holds

  static QType of(const Encoding& encoding) {
    return {encoding.dtype, {encoding.scale}, {encoding.zero_point}, std::nullopt, 0,
            encoding.bits};
  }

  Encoding at(size_t index = 0) const {
    const size_t i = axis ? index : 0;
    return {dtype, scales[i], zero_points[i], bits};
  }

  bool is_float() const { return dtype == DType::kFloat32; }
  bool operator==(const QType&) const = default;
};

// Such as "uint8 (scale 0.1, zero point 128)".
std::string describe(const QType& qtype);

}  // namespace quant8
