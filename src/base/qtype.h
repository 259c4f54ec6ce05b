#pragma once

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

  bool operator==(const Encoding&) const = default;
};

// An Encoding for a whole tensor, or one for each index along `axis`.
struct QType {
  DType dtype = DType::kFloat32;
  std::vector<float> scales = {1};
  std::vector<int32_t> zero_points = {0};  // as many as `scales`
  std::optional<size_t> axis;

  static QType of(const Encoding& encoding) {
    return {encoding.dtype, {encoding.scale}, {encoding.zero_point}, std::nullopt};
  }

  Encoding at(size_t index = 0) const {
    const size_t i = axis ? index : 0;
    return {dtype, scales[i], zero_points[i]};
  }

  bool is_float() const { return dtype == DType::kFloat32; }
  bool operator==(const QType&) const = default;
};

// Such as "uint8 (scale 0.1, zero point 128)".
std::string describe(const QType& qtype);

}  // namespace quant8
