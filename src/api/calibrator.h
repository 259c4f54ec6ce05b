#pragma once

#include "api/pipeline.h"
#include "quant/calibration.h"
#include "quant/options.h"
#include "runtime/executor.h"

namespace quant8::api {

// Runs a model in float, unfused, and gathers the statistics of every tensor.
class Calibrator {
 public:
  explicit Calibrator(std::string_view model);

  std::vector<TerminalInfo> inputs() const { return describe_terminals(executor_.graph().inputs); }
  void add(const std::vector<Tensor>& feeds);
  Ranges ranges() const;
  StatisticsByName statistics(double percentile);

 private:
  struct Watched {
    TensorObserver observer;
    const Value* form = nullptr;  // the first of the tensor's layouts to be computed
  };

  Graph prepare(std::string_view model);

  std::map<std::string, Watched> tensors_;
  Executor executor_;
};

}  // namespace quant8::api
