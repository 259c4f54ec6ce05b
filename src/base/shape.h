#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/limits.h"

namespace quant8 {

// A dimension that is not known until the model runs.
inline constexpr int64_t kUnknown = -1;

// One integer per axis. Stored inline, so that a run allocates nothing for shapes and strides.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> dims) : Dims(std::span(dims.begin(), dims.size())) {}
  explicit Dims(std::span<const int64_t> dims);
  static Dims filled(size_t size, int64_t value);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](size_t axis) { return dims_[axis]; }
  int64_t operator[](size_t axis) const { return dims_[axis]; }
  int64_t& back() { return dims_[size_ - 1]; }
  int64_t back() const { return dims_[size_ - 1]; }
  int64_t* begin() { return dims_.data(); }
  int64_t* end() { return dims_.data() + size_; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + size_; }

  void push_back(int64_t dim);
  void append(const Dims& dims);
  Dims slice(size_t first, size_t last) const { return Dims({begin() + first, begin() + last}); }
  Dims slice(size_t first) const { return slice(first, size_); }
  bool contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }
  bool operator==(const Dims& other) const { return std::ranges::equal(*this, other); }

 private:
  std::array<int64_t, kMaxRank> dims_{};
  size_t size_ = 0;
};

using Shape = Dims;
using Strides = Dims;  // in elements

// As ONNX's Transpose: axis i of the result is axis permutation[i] of the source.
using Permutation = Dims;

inline bool is_known(const Shape& shape) { return !shape.contains(kUnknown); }

// kUnknown if a dimension is. Fails if no tensor could be that large.
int64_t element_count(const Shape& shape);

// The element count of axes [first, last) of a known shape.
size_t extent(const Shape& shape, size_t first, size_t last);

// Row-major.
Strides strides_of(const Shape& shape);

// Strides that read `shape` as if it were broadcast to `rank` axes.
Strides broadcast_strides(const Shape& shape, size_t rank);

// NumPy's rule. Nothing if the shapes don't broadcast.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

// Resolves a negative axis, and fails on one outside the rank.
size_t normalize_axis(int64_t axis, size_t rank);

// The same for a list, which must not repeat an axis.
Dims normalize_axes(const Dims& axes, size_t rank);

Permutation identity_permutation(size_t rank);
Permutation inverse(const Permutation& permutation);
Dims permuted(const Dims& dims, const Permutation& permutation);

// Such as "[1, 3, ?]".
std::string describe(const Shape& shape);

inline size_t divide_up(size_t value, size_t step) { return (value + step - 1) / step; }
inline size_t round_up(size_t value, size_t step) { return divide_up(value, step) * step; }

}  // namespace quant8
