#pragma once

#include "api/pipeline.h"
#include "quant/calibration.h"
#include "runtime/executor.h"

namespace quant8::api {

// Runs a model in float, unfused, and records the range of every tensor.
class Calibrator {
 public:
  explicit Calibrator(std::string_view model);

  std::vector<TerminalInfo> inputs() const { return describe_terminals(executor_.graph().inputs); }
  void add(const std::vector<Tensor>& feeds);
  Ranges ranges() const { return observer_.ranges(); }

 private:
  Executor executor_;
  RangeObserver observer_;
};

struct Quantized {
  Report report;
  std::string model;
};

Report resolve_qtypes(std::string_view model, const QuantizeOptions& options);
Quantized quantize(std::string_view model, const QuantizeOptions& options);

}  // namespace quant8::api
