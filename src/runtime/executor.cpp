#include "runtime/executor.h"

#include <cstring>

#include "ops/load.h"
#include "runtime/planner.h"

namespace quant8 {

Executor::Executor(Graph graph) : graph_(std::move(graph)), tensors_(graph_.values().size()) {
  std::vector<size_t> raw_reads(tensors_.size());
  for (const Value& value : graph_.values()) {
    raw_reads[value.id] = value.readers.size() + value.output_uses;
    tensors_[value.id] = value.constant.value_or(Tensor{.dtype = value.dtype});
  }
  for (Node& node : graph_.nodes()) in_node(node, [&] { prepare(node, raw_reads); });
}

void Executor::prepare(Node& node, std::vector<size_t>& raw_reads) {
  Step& step =
      steps_.emplace_back(Step{.node = &node, .row = &row_of(node), .op = parse_node(node)});
  const PackedInputs packed = step.op->prepare(node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Value* value = node.input(i);
    step.inputs.push_back(value != nullptr ? &tensors_[value->id] : nullptr);
    // Once every reader has packed a weight, only its shape is kept.
    if (i < packed.size() && packed[i] && --raw_reads[value->id] == 0) {
      value->constant = tensors_[value->id] = {value->dtype, *value->shape};
    }
  }
  for (const Port& port : node.outputs) step.outputs.push_back(&tensors_[port.value->id]);
}

void Executor::check_input(const Terminal& declared, const Tensor& given) {
  const Value& value = *declared.value;
  if (given.dtype != value.dtype) {
    invalid_input("input ", quote(declared.name), " must be ", name_of(value.dtype), ", but is ",
                  name_of(given.dtype));
  }
  if (value.shape && !std::ranges::equal(*value.shape, given.shape, may_match)) {
    invalid_input("input ", quote(declared.name), " must have shape ", describe(*value.shape),
                  ", but has ", describe(given.shape));
  }
}

void Executor::run(std::span<const Tensor> inputs, const Observer& observer) {
  if (inputs.size() != graph_.inputs.size()) {
    invalid_input("the model has ", graph_.inputs.size(), " inputs, but ", inputs.size(),
                  " were given");
  }
  for (size_t i = 0; i < inputs.size(); ++i) check_input(graph_.inputs[i], inputs[i]);
  try {
    run_steps(inputs, observer);
  } catch (const Error& error) {
    // The model passed every check that needs no input, so what fails now is down to the input.
    if (error.code() == ErrorCode::kInvalidModel) invalid_input(error.what());
    throw;
  }
}

void Executor::run_steps(std::span<const Tensor> inputs, const Observer& observer) {
  const auto slot = [&](size_t i) -> Tensor& { return tensors_[graph_.inputs[i].value->id]; };
  for (size_t i = 0; i < inputs.size(); ++i) {
    is_planned_ &= slot(i).shape == inputs[i].shape;
    slot(i).shape = inputs[i].shape;
  }
  if (!is_planned_) plan_run(graph_, steps_, tensors_, arena_, scratch_);
  is_planned_ = true;

  for (size_t i = 0; i < inputs.size(); ++i)
    std::memcpy(slot(i).data, inputs[i].data, inputs[i].byte_size());
  for (const Step& step : steps_) {
    in_node(*step.node, [&] {
      if (step.mode == Step::Mode::kDynamic) allocate_outputs(step);
      if (step.mode == Step::Mode::kDynamic || step.mode == Step::Mode::kPlanned)
        step.execute(scratch_);
    });
    if (observer) observer(step);
  }
}

}  // namespace quant8
