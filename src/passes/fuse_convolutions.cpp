// Fusions around a Conv. They follow the layout pass, when it is plain which tensors lie alike.

#include "ops/core/rewrite.h"
#include "ops/linear/epilogue.h"
#include "ops/quantized/lookup.h"
#include "passes/passes.h"
#include "passes/patterns.h"

namespace quant8::inline passes {
namespace {

void add_names(Node& node, const Node& part) {
  node.fused_names.push_back(part.name);
  node.fused_names.insert(node.fused_names.end(), part.fused_names.begin(), part.fused_names.end());
}

bool fuse_pad(Graph& graph, Node& conv) {
  constexpr const char* kFusion = "padding in a Conv";
  constexpr size_t kAmounts = 1, kFill = 2, kAxes = 3;
  // The layout pass leaves an Identity for a Transpose that it didn't need.
  Node* pad = conv.input(0)->producer;
  if (pad != nullptr && pad->op == "Identity") pad = pad->input(0)->producer;
  if (pad == nullptr || pad->op != "Pad" || !pad->input(0)->shape) return false;
  const auto is_fixed = [&](size_t i) {
    return pad->input(i) == nullptr || pad->input(i)->constant;
  };
  if (!is_fixed(kAmounts) || !is_fixed(kFill) || !is_fixed(kAxes))
    return decline(*pad, kFusion, "its amounts or its value are not constants");
  const Tensor* fill = pad->constant_input(kFill);
  const auto* mode = std::get_if<std::string>(pad->attributes.find("mode"));
  if ((mode != nullptr && *mode != "constant") || pad->outputs[0].qtype != conv.inputs[0].qtype ||
      (fill != nullptr && fill->number(0) != encoding_of(conv.inputs[0]).zero_point))
    return decline(*pad, kFusion, "it doesn't fill with zeros");
  const auto* auto_pad = std::get_if<std::string>(conv.attributes.find("auto_pad"));
  if (auto_pad != nullptr && auto_pad->starts_with("SAME"))
    return decline(*pad, kFusion, "the Conv's own padding depends on its input's size");

  const size_t rank = pad->input(0)->shape->size();
  const Tensor& amounts = *pad->constant_input(kAmounts);
  const Tensor* given_axes = pad->constant_input(kAxes);
  const Dims axes = given_axes != nullptr ? normalize_axes(given_axes->to_dims(), rank)
                                          : identity_permutation(rank);
  Dims pads = AttributeReader(conv.attributes).dims("pads").value_or(Dims{});
  if (pads.empty() || (auto_pad != nullptr && *auto_pad == "VALID"))
    pads = Dims::filled(2 * (rank - 2), 0);
  if (pads.size() != 2 * (rank - 2)) return false;
  for (size_t i = 0; i < amounts.size(); ++i) {
    const auto axis = static_cast<size_t>(axes[i % axes.size()]);
    const int64_t amount = amounts.integer(i);
    if (amount == 0) continue;
    if (amount < 0 || amount > kMaxTensorBytes / 2 || axis == 0 || axis == rank - 1)
      return decline(*pad, kFusion, "it crops, or pads the batch or the channels");
    pads[i / axes.size() * (rank - 2) + axis - 1] += amount;
  }
  conv.attributes.erase("auto_pad");
  conv.attributes.set("pads", pads);
  add_names(conv, *pad);
  graph.set_input(conv, 0, {pad->input(0), conv.inputs[0].qtype});
  return true;
}

// Makes the Conv write the output of `step`, in whose place it runs from now on.
void take_over(Graph& graph, Node& conv, Node& step) {
  Epilogue& epilogue = conv.epilogue;
  if (!epilogue.rounding)
    epilogue.rounding = {conv.output()->dtype, conv.outputs[0].qtype, epilogue.clamp};
  epilogue.clamp = step.epilogue.clamp;
  add_names(conv, step);
  graph.nodes().splice(step.position, graph.nodes(), conv.position);
  graph.set_output(conv, 0, step.outputs[0]);
  graph.remove(step);
}

Node* next_step(const Node& conv, std::string_view op) {
  Node* reader = conv.output()->sole_reader();
  return reader != nullptr && reader->op == op && reader->region == conv.region ? reader : nullptr;
}

bool fuse_table(Graph& graph, Node& conv) {
  Node* table = next_step(conv, kLookUp);
  if (table == nullptr) return false;
  if (!is_8_bit(table->output()->dtype))
    return decline(*table, "a table in an epilogue", "its entries are wider than its codes");
  conv.epilogue.table = {*table->constant_input(1), table->outputs[0].qtype};
  take_over(graph, conv, *table);
  return true;
}

bool fuse_residual(Graph& graph, Node& conv) {
  constexpr const char* kFusion = "a residual in an epilogue";
  Node* add = next_step(conv, "Add");
  if (add == nullptr) return false;
  const size_t own = add->input(0) == conv.output() ? 0 : 1;
  const Port residual = add->inputs[1 - own];
  const std::optional<Shape>& shape = conv.output()->shape;
  if (!shape || !is_known(*shape) || residual.value->shape != shape)
    return decline(*add, kFusion, "its inputs are not known to have one shape");
  const auto are_all = [&](const auto& test) {
    return test(*conv.output()) && test(*residual.value) && test(*add->output());
  };
  const bool are_bytes = residual.qtype && add->outputs[0].qtype &&
                         are_all([](const Value& value) { return is_8_bit(value.dtype); });
  if (add->inputs[own].qtype != conv.outputs[0].qtype ||
      !(are_bytes || are_all([](const Value& value) { return value.dtype == DType::kFloat32; })))
    return decline(*add, kFusion, "its tensors are neither all floats nor all 8-bit codes");
  graph.set_input(conv, kResidualInput, residual);
  conv.epilogue.adds_residual = true;
  take_over(graph, conv, *add);
  return true;
}

// Why the Conv that makes `part` can't write it among the channels of `whole`. Null if it can.
const char* obstacle_to_placing(const Port& part, const Port& whole) {
  const Node& conv = *part.value->producer;
  const std::optional<Shape>& weights = conv.input(kWeightInput)->shape;
  if (!weights || !is_known(*weights) || element_count(*weights) == 0 || !part.value->shape)
    return "a Conv's shape is not known";
  if (part.value->sole_reader() == nullptr) return "an input has another reader";
  if (conv.epilogue.adds_residual || conv.epilogue.place ||
      ((*weights)[1] == 1 && AttributeReader(conv.attributes).integer("group", 1) > 1))
    return "an input is a sum, a Concat or a depthwise Conv";
  const bool converts =
      conv.epilogue.table && part.qtype && whole.qtype && is_8_bit(whole.value->dtype);
  if (!converts && (part.qtype != whole.qtype || part.qtype != conv.outputs[0].qtype))
    return "an input has another qtype, and no table to convert it";
  return nullptr;
}

bool fuse_concat(Graph& graph, Node& concat) {
  const auto is_from_conv = [&](const Port& port) {
    const Node* producer = port.value->producer;
    return producer != nullptr && producer->op == "Conv";
  };
  const Port whole = concat.outputs[0];
  if (!whole.value->shape || !std::ranges::all_of(concat.inputs, is_from_conv)) return false;
  const size_t rank = whole.value->shape->size();
  if (normalize_axis(AttributeReader(concat.attributes).integer("axis"), rank) != rank - 1)
    return false;
  for (const Port& part : concat.inputs) {
    if (const char* obstacle = obstacle_to_placing(part, whole))
      return decline(concat, "writing in a Concat's output", obstacle);
  }

  Port joined;
  size_t first = 0;
  for (const Port& part : concat.inputs) {
    Node& conv = *part.value->producer;
    if (std::optional<Epilogue::Table>& table = conv.epilogue.table; table && part.qtype) {
      const Tensor converted = Tensor::allocate(whole.value->dtype, table->entries.shape);
      convert(table->entries, *part.qtype, converted, *whole.qtype);
      table = {converted, whole.qtype};
    }
    conv.epilogue.place = {first, static_cast<size_t>(whole.value->shape->back())};
    first += static_cast<size_t>(part.value->shape->back());
    graph.set_input(conv, kJoinedInput, joined);
    joined = whole;
    if (&part != &concat.inputs.back()) {
      joined.value = graph.add_variant(*whole.value, "_partial", whole.value->dtype);
      joined.value->shape = whole.value->shape;
      joined.value->layout = whole.value->layout;
    }
    graph.nodes().splice(concat.position, graph.nodes(), conv.position);
    graph.set_output(conv, 0, joined);
  }
  add_names(*whole.value->producer, concat);
  graph.remove(concat);
  return true;
}

std::vector<Node*> convolutions_of(Graph& graph) {
  std::vector<Node*> all;
  for (Node& node : graph.nodes()) {
    if (node.op == "Conv" && node.channels_last) all.push_back(&node);
  }
  return all;
}

}  // namespace

void fuse_pads(Graph& graph) {
  for (Node* conv : convolutions_of(graph)) fuse_pad(graph, *conv);
  graph.remove_unused();
}

void fuse_epilogues(Graph& graph) {
  for (Node* conv : convolutions_of(graph)) {
    fuse_table(graph, *conv);
    fuse_residual(graph, *conv);
  }
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if (node.op == "Concat") fuse_concat(graph, node);
  }
  graph.remove_unused();
}

}  // namespace quant8::inline passes
