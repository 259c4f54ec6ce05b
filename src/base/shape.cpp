#include "base/shape.h"

#include <numeric>

#include "base/error.h"

namespace quant8 {

Dims::Dims(std::span<const int64_t> dims) {
  for (const int64_t dim : dims) push_back(dim);
}

Dims Dims::filled(size_t size, int64_t value) {
  Dims dims;
  for (size_t i = 0; i < size; ++i) dims.push_back(value);
  return dims;
}

void Dims::push_back(int64_t dim) {
  if (size_ == kMaxRank) fail(ErrorCode::kLimitExceeded, "the limit is ", kMaxRank, " dimensions");
  dims_[size_++] = dim;
}

void Dims::append(const Dims& dims) {
  for (const int64_t dim : dims) push_back(dim);
}

int64_t element_count(const Shape& shape) {
  // Zeros are left out of the check, so that no product of some of the dimensions overflows.
  int64_t count = 1;
  for (const int64_t dim : shape) {
    if (dim < kUnknown) invalid_model("shape ", describe(shape), " has a negative dimension");
    if (dim <= 0) continue;
    if (dim > kMaxTensorBytes / count) {
      fail(ErrorCode::kLimitExceeded, "shape ", describe(shape), " is past the 2 GiB tensor limit");
    }
    count *= dim;
  }
  if (shape.contains(0)) return 0;
  return is_known(shape) ? count : kUnknown;
}

size_t extent(const Shape& shape, size_t first, size_t last) {
  size_t count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= static_cast<size_t>(shape[axis]);
  return count;
}

Strides strides_of(const Shape& shape) {
  Strides strides = shape;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides broadcast_strides(const Shape& shape, size_t rank) {
  Strides strides = Dims::filled(rank - shape.size(), 0);
  const Strides own = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides.push_back(shape[axis] == 1 ? 0 : own[axis]);
  }
  return strides;
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& dim = result[result.size() - shorter.size() + axis];
    const int64_t other = shorter[axis];
    if (other == 1 || other == dim) continue;
    if (dim == 1 || dim == kUnknown) {
      dim = other;
    } else if (other != kUnknown) {
      return std::nullopt;
    }
  }
  return result;
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto signed_rank = static_cast<int64_t>(rank);
  if (axis < -signed_rank || axis >= signed_rank) {
    invalid_model("axis ", axis, " is outside a tensor of ", rank, " dimensions");
  }
  return static_cast<size_t>(axis < 0 ? axis + signed_rank : axis);
}

Dims normalize_axes(const Dims& axes, size_t rank) {
  Dims result;
  for (const int64_t given : axes) {
    const auto axis = static_cast<int64_t>(normalize_axis(given, rank));
    if (result.contains(axis)) invalid_model("axis ", axis, " is named twice");
    result.push_back(axis);
  }
  return result;
}

Permutation identity_permutation(size_t rank) {
  Permutation permutation = Dims::filled(rank, 0);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

Permutation inverse(const Permutation& permutation) {
  Permutation result = permutation;
  for (size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = static_cast<int64_t>(i);
  return result;
}

Dims permuted(const Dims& dims, const Permutation& permutation) {
  Dims result;
  for (const int64_t axis : permutation) result.push_back(dims[axis]);
  return result;
}

std::string describe(const Shape& shape) {
  std::string out = "[";
  for (const int64_t dim : shape) {
    out += text(out.size() > 1 ? ", " : "", dim == kUnknown ? "?" : text(dim));
  }
  return out + "]";
}

}  // namespace quant8
