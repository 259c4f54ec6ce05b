#include "ops/core/load.h"

#include <unordered_set>

#include "graph/bodies.h"
#include "ops/control/control.h"
#include "ops/control/sequence.h"

namespace quant8::inline ops {
namespace {

void check_arity(size_t count, const Arity& arity, const char* what) {
  if (count < arity.least)
    invalid_model("it has ", count, what, ", but needs at least ", arity.least);
  if (count > arity.most) invalid_model("it has ", count, what, ", but takes at most ", arity.most);
}

void check_ports(Graph& graph, Node& node, const OpRow& row) {
  check_arity(node.inputs.size(), row.inputs, " inputs");
  check_arity(node.outputs.size(), row.outputs, " outputs");
  const size_t required = row.inputs.most == kAnyNumber ? node.inputs.size() : row.inputs.least;
  for (size_t i = 0; i < required; ++i) {
    if (node.input(i) == nullptr) invalid_model("input ", i, " is missing");
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.output(i) == nullptr) graph.set_output(node, i, {graph.add_value("unused")});
  }
}

Inference known_inputs(const Node& node) {
  Inference io = {.node = &node};
  for (const Port& port : node.inputs) {
    const Value* value = port.value;
    io.inputs.push_back(value == nullptr
                            ? TensorInfo{}
                            : TensorInfo{value->dtype, value->shape,
                                         value->constant ? &*value->constant : nullptr});
  }
  return io;
}

// Refuses a tensor as soon as its shape is known, long before anything would allocate it.
void check_size(DType dtype, const Shape& shape) {
  if (std::ssize(shape) > limits.rank) {
    fail(ErrorCode::kLimitExceeded, "shape ", describe(shape), " has more than ", limits.rank,
         " dimensions. env.limits.rank sets that limit");
  }
  if (element_count(shape) > 0) byte_size(dtype, shape);
}

void check_dtypes(const OpRow& row, const Inference& io) {
  if (io.inputs.empty()) return;
  const DType dtype = io.inputs[0].dtype;
  if (row.takes_only_floats && dtype != DType::kFloat32) {
    unsupported(name_of(dtype), " input is not supported, only float32");
  }
  for (size_t i = 1; i < io.inputs.size(); ++i) {
    if (row.is_data_input(*io.node, i)) io.require_dtype(i, dtype);
  }
}

// If a node states its output's type, whether that is narrow. It is then made to state the type
// that holds it, except where the operator rounds to the narrow type.
std::optional<StorageType> take_stated_narrow(Node& node) {
  if (node.op == "CastLike" && node.input(1) != nullptr) return node.input(1)->storage_type;
  if (const auto* fill = std::get_if<Tensor>(node.attributes.find("value")))
    return fill->storage_type;
  for (const char* name : {"dtype", "output_datatype", "output_dtype", "to"}) {
    const auto* number = std::get_if<int64_t>(node.attributes.find(name));
    if (number == nullptr || *number == 0) continue;
    const StorageType storage_type = storage_type_from_onnx(*number);
    if (storage_type == StorageType::kFloat16 && name != std::string_view("to"))
      node.attributes.set(name, static_cast<int64_t>(DType::kFloat32));
    return storage_type;
  }
  return std::nullopt;
}

// Otherwise, an output has the type of the first input that is held as it is.
void infer_narrow(const Node& node) {
  if (is_control(node)) return;
  for (const Port& output : node.outputs) {
    const auto like = std::ranges::find_if(node.inputs, [&](const Port& input) {
      return input.value != nullptr && input.value->dtype == output.value->dtype;
    });
    if (like != node.inputs.end()) output.value->storage_type = like->value->storage_type;
  }
}

// Whether the oldest opset that we read still defines the operator as the first did.
bool is_unchanged_since_opset_1(const Node& node) {
  constexpr std::string_view kNames =
      " ArgMax ArgMin Constant Conv ConvTranspose DepthToSpace Flatten Gather GlobalAveragePool"
      " GlobalMaxPool Hardmax Identity LRN LogSoftmax LpNormalization MatMul MaxPool Not Shape Size"
      " Slice Softmax Softplus Softsign SpaceToDepth Squeeze TopK Transpose Unsqueeze ";
  return node.op.starts_with("Reduce") || node.op.starts_with("Random") ||
         kNames.find(text(" ", node.op, " ")) != std::string_view::npos;
}

void collect_unsupported(const Graph& graph, std::unordered_set<std::string>& seen,
                         std::vector<std::string>& names) {
  for (const Node& node : graph.nodes()) {
    const OpRow* row = find_row(node.op);
    if ((row == nullptr || row->is_internal) && seen.insert(node.op).second)
      names.push_back(node.op);
    for (const Graph* body : bodies_of(node)) collect_unsupported(*body, seen, names);
  }
}

// An upgrade that replaces a node may know nothing of outputs that its operator doesn't have.
void require_produced(const std::vector<Port>& outputs) {
  for (const Port& port : outputs) {
    const Value* value = port.value;
    if (value != nullptr && value->is_used() && value->producer == nullptr && !value->constant)
      invalid_model("it has too many outputs, and doesn't produce ", quote(value->name));
  }
}

// An upgrade may add nodes before and after its own, which are in the internal opset already.
void upgrade_nodes(Graph& graph) {
  std::list<Node>& nodes = graph.nodes();
  for (auto position = nodes.begin(); position != nodes.end();) {
    const auto previous = position == nodes.begin() ? nodes.end() : std::prev(position);
    Node& node = *position++;
    const OpRow& row = row_of(node);
    in_node(NodeName(node), [&] {
      if (graph.opset < row.since_opset)
        invalid_model("it needs opset ", row.since_opset, ", but the model has ", graph.opset);
      if (row.inputs.least > 0 && node.input(0) == nullptr)
        invalid_model("its first input is missing");
      if (node.output() == nullptr && row.outputs.most == 1) invalid_model("it has no output");
      if (!is_control(node) && !bodies_of(node).empty()) invalid_model("it takes no subgraph");
      const std::vector<Port> outputs = node.outputs;
      Value* const result = node.output();
      const std::optional<StorageType> stated = take_stated_narrow(node);
      check_sequence_inputs(node);
      upgrade_node(graph, node);
      for (auto added = previous == nodes.end() ? nodes.begin() : std::next(previous);
           added != position; ++added) {
        check_ports(graph, *added, row_of(*added));
        infer_node(*added);
        infer_narrow(*added);
        if (!is_control(*added)) infer_sequence_type(*added);
      }
      require_produced(outputs);
      if (stated && result != nullptr)
        (result->sequence ? result->sequence->storage_type : result->storage_type) = *stated;
    });
  }
}

}  // namespace

std::unique_ptr<Op> parse_node(const Node& node) {
  AttributeReader attributes(node.attributes);
  std::unique_ptr<Op> op = row_of(node).parse(attributes);
  attributes.require_all_read();
  return op;
}

void infer(const Op& op, Inference& io) {
  const Node& node = *io.node;
  bool knows_ranks = true;
  for (size_t i = 0; i < io.inputs.size(); ++i) {
    if (node.inputs[i].qtype) io.inputs[i].dtype = DType::kFloat32;
    knows_ranks &= !io.has(i) || io.inputs[i].shape;
  }
  check_dtypes(row_of(node), io);
  io.outputs.assign(node.outputs.size(),
                    {.dtype = io.inputs.empty() ? DType::kFloat32 : io.inputs[0].dtype});
  op.infer_dtypes(io);
  if (knows_ranks) op.infer_shapes(io);
  for (size_t i = 0; i < io.outputs.size(); ++i) {
    if (node.outputs[i].qtype) io.outputs[i].dtype = node.outputs[i].qtype->dtype;
    if (io.outputs[i].shape) check_size(io.outputs[i].dtype, *io.outputs[i].shape);
  }
}

void infer_node(const Node& node) {
  Inference io = known_inputs(node);
  infer(*parse_node(node), io);
  for (size_t i = 0; i < io.outputs.size(); ++i) {
    node.output(i)->dtype = io.outputs[i].dtype;
    node.output(i)->shape = io.outputs[i].shape;
  }
}

std::vector<Tensor> evaluate(const Node& node) {
  const Value& first = *node.input(0);
  const Tensor shape_only = {.dtype = first.dtype, .shape = first.shape.value_or(Shape{})};
  std::vector<const Tensor*> inputs;
  inputs.reserve(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) inputs.push_back(node.constant_input(i));
  if (inputs[0] == nullptr) inputs[0] = &shape_only;

  std::vector<Tensor> results(node.outputs.size());
  std::vector<Tensor*> outputs;
  bool is_empty = true;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value& output = *node.output(i);
    results[i] = row_of(node).is_view ? inputs[0]->reshaped(*output.shape)
                                      : Tensor::allocate(output.dtype, *output.shape);
    outputs.push_back(&results[i]);
    is_empty &= results[i].size() == 0;
  }
  const std::unique_ptr<Op> op = parse_node(node);
  op->prepare(node);
  Scratch scratch;
  if (is_empty) return results;
  const Run run = {node, inputs, outputs, scratch};
  op->plan(run);
  op->run(run);
  return results;
}

std::vector<std::string> unsupported_operators(const Graph& graph) {
  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  collect_unsupported(graph, seen, names);
  return names;
}

void upgrade_node(Graph& graph, Node& node) {
  const OpRow& row = row_of(node);
  if (row.upgrade != nullptr) row.upgrade(graph, node);
  if (row.must_expand(node)) row.expand(graph, node);
}

void check_and_upgrade(Graph& graph) {
  graph.remove_unused();
  std::vector<std::string> missing = unsupported_operators(graph);
  if (!missing.empty()) {
    for (std::string& name : missing) name = quote(name);
    unsupported("the model uses operators that quant8 doesn't support: ", listed(missing));
  }
  // A model needn't import ONNX's own domain if it uses none of its operators.
  const auto is_foreign = [](const Node& node) { return node.op.find('.') != std::string::npos; };
  if (graph.opset == 0 && std::ranges::all_of(graph.nodes(), is_foreign))
    graph.opset = kInternalOpset;
  if (graph.opset > 0 && std::ranges::all_of(graph.nodes(), is_unchanged_since_opset_1))
    graph.opset = std::max(graph.opset, kOldestOpset);
  if (graph.opset < kOldestOpset || graph.opset > kNewestOpset) {
    unsupported("the model has opset ", graph.opset, ", and quant8 reads opsets ", kOldestOpset,
                " to ", kNewestOpset, ". Convert it with onnx.version_converter");
  }
  for (const ValueInfo& input : graph.inputs) {
    if (input.value->shape) check_size(input.value->dtype, *input.value->shape);
  }
  upgrade_graph(graph);
  for (const ValueInfo& output : graph.outputs()) {
    if (output.value->sequence)
      unsupported("output ", quote(output.name), " is a sequence, which only nodes can read");
  }
}

void upgrade_graph(Graph& graph) {
  upgrade_nodes(graph);
  graph.opset = kInternalOpset;
  graph.remove_unused();
}

}  // namespace quant8::inline ops
