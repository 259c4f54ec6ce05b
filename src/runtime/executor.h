#pragma once

#include <functional>

#include "runtime/step.h"

namespace quant8 {

// Runs a graph that the passes have prepared. Weights are packed once, a run is planned once for
// each change of input shapes, and a repeated run allocates nothing.
class Executor {
 public:
  // Called after each step, while its inputs and outputs are still in memory.
  using Observer = std::function<void(const Step&)>;

  explicit Executor(Graph graph);

  const Graph& graph() const { return graph_; }
  const std::vector<Step>& steps() const { return steps_; }

  // `inputs` follow the graph's, and must have the dtypes and shapes that it declares.
  void run(std::span<const Tensor> inputs, const Observer& observer = {});

  // Valid until the next run.
  const Tensor& output(size_t i) const { return tensors_[graph_.outputs()[i].value->id]; }

 private:
  void prepare(Node& node, std::vector<size_t>& raw_reads);
  static void check_input(const Terminal& declared, const Tensor& given);
  void run_steps(std::span<const Tensor> inputs, const Observer& observer);

  Graph graph_;
  std::vector<Tensor> tensors_;  // by value
  std::vector<Step> steps_;
  Buffer arena_;
  Scratch scratch_;
  bool is_planned_ = false;
};

}  // namespace quant8
