#include "quant/choices.h"

namespace quant8 {
namespace {

bool has_weights(const Survey& survey, const Node& node) {
  return survey[node].role == Role::kComputing && row_of(node).weight_axis != nullptr;
}

// By component. Codes are needed by products, by forces, and by whatever computes needed codes.
std::vector<bool> find_needed_codes(const Survey& survey,
                                    const std::vector<Component>& components) {
  std::vector<size_t> component_of(survey.graph.values().size());
  std::vector<const Value*> pending;
  for (size_t i = 0; i < components.size(); ++i) {
    for (const Value* value : components[i].tensors) {
      component_of[value->id] = i;
      const TensorState& state = survey[*value];
      if (state.exposes_codes || !state.force.is_empty()) pending.push_back(value);
    }
  }
  const auto need_inputs = [&](const Node& node) {
    for (const Value* input : data_inputs(node)) {
      if (survey[*input].is_activation) pending.push_back(input);
    }
  };
  for (const Node& node : survey.graph.nodes()) {
    if (has_weights(survey, node)) need_inputs(node);
  }
  std::vector<bool> is_needed(components.size());
  while (!pending.empty()) {
    const size_t index = component_of[pending.back()->id];
    pending.pop_back();
    if (is_needed[index]) continue;
    is_needed[index] = true;
    for (const Value* value : components[index].tensors) {
      if (survey.has_role(value->producer, Role::kComputing)) need_inputs(*value->producer);
    }
  }
  return is_needed;
}

bool touches_computing_node(const Survey& survey, const Value* value) {
  const auto computes = [&](const Node* node) { return survey.has_role(node, Role::kComputing); };
  return computes(value->producer) || std::ranges::any_of(value->readers, computes);
}

}  // namespace

void keep_float_where_free(Survey& survey, const std::vector<Component>& components,
                           Report& report) {
  if (std::ranges::none_of(survey.graph.nodes(),
                           [&](const Node& node) { return has_weights(survey, node); }))
    return;
  const std::vector<bool> is_needed = find_needed_codes(survey, components);
  for (size_t i = 0; i < components.size(); ++i) {
    const std::vector<const Value*>& tensors = components[i].tensors;
    if (is_needed[i] || std::ranges::none_of(tensors, [&](const Value* value) {
          return touches_computing_node(survey, value);
        }))
      continue;
    for (const Value* value : tensors) {
      survey[*value].force = {.dtype = DType::kFloat32};
      survey[*value].source = ForceSource::kChoice;
      report.choices.push_back(
          {value->name,
           {},
           "No quantized product or force needs its codes, so it is neither rounded nor clipped."});
    }
  }
}

void adopt_clamped_qtypes(Survey& survey, const QuantizeOptions& options, Report& report) {
  for (const Node& node : survey.graph.nodes()) {
    const auto as_clamp = row_of(node).as_clamp;
    const Value& input = *node.input(0);
    if (as_clamp == nullptr || survey[node].role != Role::kComputing || !as_clamp(node) ||
        input.sole_reader() == nullptr || !survey.has_role(input.producer, Role::kComputing) ||
        options.ranges.contains(input.name)) {
      continue;
    }
    TensorState& state = survey[input];
    const QType& qtype = survey[*node.output()].qtype;
    const bool is_free = state.source == ForceSource::kNone ||
                         (state.source == ForceSource::kGlob && state.force.allows(qtype.at()));
    if (!is_free || qtype.is_float() || qtype == state.qtype) continue;
    state.qtype = qtype;
    state.source = ForceSource::kChoice;
    report.choices.push_back(
        {input.name, qtype,
         text("Only ", describe(node), " reads it, so it takes the qtype of that node's output.")});
  }
}

}  // namespace quant8
