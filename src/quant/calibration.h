#pragma once

#include "graph/graph.h"
#include "quant/options.h"

namespace quant8 {

// The extremes of each float tensor over all runs, by the model's names.
class RangeObserver {
 public:
  // Passes over infinities, and fails on NaN.
  void observe(const Value& value, const Tensor& tensor);

  // A tensor that never held a finite value gets [0, 0].
  Ranges ranges() const;

 private:
  std::map<std::string, std::optional<Range>> ranges_;
};

}  // namespace quant8
