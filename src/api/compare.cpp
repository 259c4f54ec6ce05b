// After its outputs are judged, the float model runs twice more on each sample: as it is, and then
// with each tensor replaced by the quantized model's. In that last run a step reads what its
// quantized twin read, so the difference between their results is that step's error alone.

#include "api/compare.h"

#include <cmath>

#include "api/search/evaluation.h"
#include "kernels/move/copy.h"
#include "ops/quantized/quantize.h"
#include "quant/tune/tables.h"

namespace quant8::api {
namespace {

size_t position_of(const std::vector<ValueInfo>& value_infos, const std::string& name,
                   const char* owner, const char* kind) {
  const auto found = std::ranges::find(value_infos, name, &ValueInfo::name);
  if (found == value_infos.end()) {
    invalid_input("the ", owner, " model has no ", kind, " ", quote(name),
                  ", so the two are not forms of one model");
  }
  return static_cast<size_t>(found - value_infos.begin());
}

}  // namespace

Tensor Comparer::Copy::in_floats(const Permutation& wanted) const {
  Tensor floats = to_floats(tensor, qtype);
  const size_t rank = floats.shape.size();
  if (layout == wanted || (!wanted.empty() && wanted.size() != rank)) return floats;
  Permutation permutation = layout.empty() ? identity_permutation(rank) : inverse(layout);
  if (!wanted.empty()) permutation = permuted(permutation, wanted);
  Tensor moved = Tensor::allocate(DType::kFloat32, permuted(floats.shape, permutation));
  if (moved.size() > 0) {
    copy_strided(floats.data, permuted(strides_of(floats.shape), permutation), moved.shape,
                 sizeof(float), moved.data);
  }
  return moved;
}

Comparer::Comparer(std::string_view reference, std::string_view quantized, const StateLinks& state)
    : original_(prepare_reference(reference)),
      quantized_(prepare_quantized(quantized)),
      reference_stream_(state),
      quantized_stream_(state) {
  match_inputs_and_outputs();
  match_tensors();
}

Graph Comparer::prepare_reference(std::string_view model) {
  Graph graph = load_float(model);
  for_each_activation(graph, [&](const Value& value) {
    order_.push_back(value.name);
    matches_[value.name].op = value.producer != nullptr ? value.producer->op : "";
  });
  for (const Table& table : find_tables(graph)) {
    if (!table.owns_source()) continue;
    const Range unsaturated = table.unsaturated_range();
    matches_[table.source->name].unsaturated = {unsaturated.min, unsaturated.max};
  }
  reference_.emplace(find_selections(graph, false));
  seed_random_nodes(graph);
  lay_out(graph);
  return graph;
}

void Comparer::match_inputs_and_outputs() {
  const Graph& expected = original_.graph();
  const Graph& actual = quantized_.graph();
  for (const ValueInfo& input : actual.inputs)
    input_sources_.push_back(position_of(expected.inputs, input.name, "float", "input"));
  for (const ValueInfo& output : expected.outputs())
    position_of(actual.outputs(), output.name, "quantized", "output");
}

Comparer::Match* Comparer::find_match(const Value& value) {
  const std::string& name = value.original().name;
  for (const std::string& candidate : {name, name_without_codes_suffix(name)}) {
    const auto found = matches_.find(candidate);
    if (found != matches_.end()) return &found->second;
  }
  return nullptr;
}

void Comparer::match_tensors() {
  for_each_activation(original_.graph(), [&](const Value& value) {
    const auto found = matches_.find(value.original().name);
    if (found != matches_.end() && found->second.expected == nullptr)
      found->second.expected = &value;
  });
  // Of a tensor's forms, the first with codes is the one that readers see, or else the first.
  const auto offer = [&](const Port& port) {
    Match* match = port.value != nullptr ? find_match(*port.value) : nullptr;
    if (match == nullptr || !match->qtype.is_float()) return;
    if (!port.qtype && (match->actual != nullptr || port.value->dtype != DType::kFloat32)) return;
    if (match->actual != nullptr) by_actual_.erase(match->actual);
    match->actual = port.value;
    match->qtype = port.qtype.value_or(QType{});
    by_actual_[port.value] = match;
  };
  for (const ValueInfo& input : quantized_.graph().inputs) offer({input.value, input.qtype});
  for (const Node& node : quantized_.graph().nodes()) std::ranges::for_each(node.outputs, offer);
}

void Comparer::run_quantized(const std::vector<Tensor>& feeds) {
  std::vector<Tensor> inputs;
  for (const size_t source : input_sources_) inputs.push_back(feeds[source]);
  quantized_inputs_ = quantized_stream_.inputs_for(quantized_.graph(), inputs);
  const auto copy = [&](const Value& value, const Tensor& tensor) {
    const auto found = by_actual_.find(&value);
    if (found != by_actual_.end())
      found->second->copy = {tensor.clone(), found->second->qtype, value.layout};
  };
  bool has_ended = false;
  errors_.push_back(reference_->replay(0, quantized_, quantized_inputs_, copy, &has_ended));
  // This fails too, and says why.
  if (!has_ended) quantized_.run(quantized_inputs_);
  quantized_stream_.advance(quantized_);
}

void Comparer::measure(const Value& value, const Tensor& expected) {
  Match* match = find_match(value);
  if (match == nullptr || match->expected != &value || !match->copy) return;
  const Tensor actual = match->copy->in_floats(value.layout);
  // A shape can depend on the data, or the name can be another tensor's by chance.
  if (actual.shape != expected.shape) return match->copy.reset();
  const std::span<const float> values = expected.values<const float>();
  match->accumulated.add(values, actual.values<const float>(), match->unsaturated);
  match->count += static_cast<double>(values.size());
  if (match->qtype.is_float() || match->qtype.axis) return;
  const Range held = held_range(match->qtype.at());
  const double half_step = std::abs(match->qtype.scales[0]) / 2;
  const auto bound = [](double end, bool matters) {
    return static_cast<float>(matters ? end : std::copysign(HUGE_VAL, end));
  };
  match->clipped += static_cast<double>(count_outside(
      values, bound(held.min - half_step, held.min - half_step > match->unsaturated.lowest),
      bound(held.max + half_step, held.max + half_step < match->unsaturated.highest)));
}

void Comparer::isolate(const Value& value, const Tensor& expected) {
  Match* match = find_match(value);
  if (match == nullptr || match->expected != &value || !match->copy) return;
  const Tensor actual = match->copy->in_floats(value.layout);
  match->copy.reset();
  if (actual.shape != expected.shape) return;
  match->isolated.add(expected.values<const float>(), actual.values<const float>(),
                      match->unsaturated);
  std::ranges::copy(actual.values<const float>(), expected.values<float>().begin());
}

void Comparer::add(const std::vector<Tensor>& feeds) {
  const std::vector<Tensor> inputs = reference_stream_.inputs_for(original_.graph(), feeds);
  reference_->forget();
  reference_->record(original_, inputs);
  reference_stream_.advance(original_);
  run_quantized(inputs);
  for (const auto visit : {&Comparer::measure, &Comparer::isolate}) {
    rewind_random_nodes(original_.steps());
    watch(original_, copies_of(inputs),
          [&](const Value& value, const Tensor& tensor) { (this->*visit)(value, tensor); });
  }
}

OutputPair Comparer::pair() {
  if (reference_->imposes_choices()) {
    rewind_random_nodes(quantized_.steps());
    quantized_.run(quantized_inputs_);
  }
  return reference_->pair(0, quantized_);
}

Comparison Comparer::result() const {
  Comparison result;
  for (const Score& score : reference_->scores(errors_, false))
    result.sqnr.push_back(score.pooled_sqnr);
  for (const std::string& name : order_) {
    const Match& match = matches_.at(name);
    if (match.count == 0) continue;
    result.tensors.push_back({name, match.op, match.qtype.dtype, match.accumulated.sqnr(),
                              match.isolated.sqnr(), match.clipped / match.count});
  }
  return result;
}

}  // namespace quant8::api
