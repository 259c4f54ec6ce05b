#include "quant/calibration.h"

#include "kernels/reduce.h"

namespace quant8 {

void RangeObserver::observe(const Value& value, const Tensor& tensor) {
  if (tensor.dtype != DType::kFloat32) return;
  const std::string& name = value.original().name;
  const Extremes extremes = find_extremes(tensor.values<const float>());
  if (extremes.has_nan) invalid_input("tensor ", quote(name), " holds NaN");
  std::optional<Range>& range = ranges_[name];
  const Range seen = {extremes.min, extremes.max};
  if (seen.min <= seen.max) range = range.value_or(seen).joined(seen);
}

Ranges RangeObserver::ranges() const {
  Ranges result;
  for (const auto& [name, range] : ranges_) result.emplace(name, range.value_or(Range{}));
  return result;
}

}  // namespace quant8
