#pragma once

#include <deque>
#include <limits>
#include <list>
#include <unordered_map>

#include "base/error.h"
#include "base/qtype.h"
#include "graph/attributes.h"
#include "graph/epilogue.h"

namespace quant8::inline graph {

struct Node;

// What the tensors of a sequence share.
struct SequenceType {
  DType dtype = DType::kFloat32;
  StorageType storage_type = StorageType::kNone;
  std::optional<size_t> rank;
};

// A tensor in a graph. Graph's methods keep `producer`, `readers` and `output_uses` right.
struct Value {
  size_t id = 0;     // its position in Graph::values
  std::string name;  // unique in the graph
  DType dtype = DType::kFloat32;
  std::optional<Shape> shape;  // nothing if even the rank is unknown
  std::optional<Tensor> constant;
  StorageType storage_type = StorageType::kNone;  // the type that the file gives it
  bool is_pinned = false;                         // a constant that folding must leave in the graph
  // Set for a sequence, which is held as a list of bytes. See ops/control/sequence.h.
  std::optional<SequenceType> sequence;

  // For a value that a pass made: the model's tensor that it stands for, and how its axes are
  // ordered against that tensor's (empty for the model's own order).
  const Value* origin = nullptr;
  Permutation layout;

  Node* producer = nullptr;
  std::vector<Node*> readers;         // once for each input that reads it
  std::vector<size_t> reader_inputs;  // which input that is
  size_t output_uses = 0;

  const Value& original() const { return origin != nullptr ? *origin : *this; }
  bool is_used() const { return !readers.empty() || output_uses > 0; }
  // The node that could absorb this value's producer without anyone noticing.
  Node* sole_reader() const {
    return readers.size() == 1 && output_uses == 0 ? readers[0] : nullptr;
  }
  // Dimensions that aren't known count as 1.
  int64_t least_size() const;
};

// A node's input or output. With a qtype, the value holds codes, and the node acts as if it had
// dequantized that input, or as if it quantized that output. The qtype belongs to the port
// because a model may read the same codes with two scales.
struct Port {
  Value* value = nullptr;  // null for an optional one that is left out
  std::optional<QType> qtype;
};

struct Node {
  std::string op;  // with its domain and a dot in front, outside ONNX's own
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Attributes attributes;
  std::string float_reason;  // why a quantizer left it in float, if it said

  // Set by passes, never by a file.
  std::vector<std::string> fused_names;  // the model's other nodes that this one stands for
  std::vector<std::string> declined;     // each fusion that nearly fitted, and why it didn't
  Epilogue epilogue;
  bool channels_last = false;
  size_t region = 0;

  std::list<Node>::iterator position;
  std::vector<size_t> reader_positions;  // by input: where its value lists this node

  Value* input(size_t i) const { return i < inputs.size() ? inputs[i].value : nullptr; }
  Value* output(size_t i = 0) const { return i < outputs.size() ? outputs[i].value : nullptr; }
  const Tensor* constant_input(size_t i) const;
  // Many exporters name no nodes, so one without a name goes by its first output's.
  const std::string& label() const {
    return name.empty() && output() != nullptr ? output()->original().name : name;
  }
};

// Such as "Conv node 'conv1'".
std::string describe(const Node& node);

// What that takes from a node, for a message that may be needed after the node is gone.
struct NodeName {
  explicit NodeName(const Node& node);

  std::string op;
  std::string label;
};

std::string describe(const NodeName& name);

// Runs `body`, and adds the node to the message of any error. A body that may replace the node
// passes its NodeName.
template <class NodeOrName, class Body>
auto in_node(const NodeOrName& node, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.code(), describe(node), ": ", error.what());
  }
}

// A graph's input or output, as callers see it.
struct ValueInfo {
  std::string name;
  Value* value = nullptr;
  // What the file declares. A name for each dimension, empty where it has none.
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::vector<std::string> dim_names;
  std::optional<QType> qtype;  // if it holds codes
  StorageType declared_storage_type = StorageType::kNone;
  // Such as "a sequence", for a type that only inspection gets past. Otherwise empty.
  std::string unsupported_type;

  // The narrow type that callers see, unless a quantizer has exposed the tensor's codes.
  StorageType storage_type() const {
    return value->dtype == widened(declared_storage_type) ? declared_storage_type
                                                          : StorageType::kNone;
  }
};

// Every stage works on this one type. Nodes are kept in an order they can run in.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  Graph(const Graph&) = delete;
  ~Graph() = default;

  // A copy that shares only the constants' elements.
  Graph clone() const;

  std::string name;
  int64_t opset = 0;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<ValueInfo> inputs;
  // For a subgraph: how many of its last inputs are values of the graph around it.
  size_t captures = 0;
  // For a branch that can't run on the shapes it would get: the error for taking it.
  std::string load_error;

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  std::deque<Value>& values() { return values_; }
  const std::deque<Value>& values() const { return values_; }
  const std::vector<ValueInfo>& outputs() const { return outputs_; }
  Value* find(const std::string& value_name) const;

  // These add a number to a name that is taken.
  Value* add_value(const std::string& wanted_name, DType dtype = DType::kFloat32,
                   const std::optional<Shape>& shape = std::nullopt);
  Value* add_constant(const std::string& wanted_name, const Tensor& tensor);
  // A value for the same tensor of the model as `like`, in another dtype or layout.
  Value* add_variant(const Value& like, std::string_view suffix, DType dtype);
  void swap_names(Value& a, Value& b);

  // Inserts a node before `next`, or last if that is null.
  Node& add_node(Node* next, std::string op, std::vector<Port> node_inputs,
                 std::vector<Port> node_outputs);
  // Inserts a node that does part of the work of `owner`, before or after it.
  Node& add_before(Node& owner, std::string op, std::vector<Port> node_inputs, Port output);
  Node& add_after(Node& owner, std::string op, std::vector<Port> node_inputs, Port output);
  void remove(Node& node);
  void set_input(Node& node, size_t i, Port port);
  void set_output(Node& node, size_t i, Port port);
  void keep_inputs(Node& node, size_t count);

  void add_output(ValueInfo value_info);
  void set_graph_output(size_t i, Value* value, const std::optional<QType>& qtype);

  // Makes every node and graph output that reads `from` read `to`.
  void replace_uses(Value& from, Value& to);

  // Drops the nodes and constants that no output depends on.
  void remove_unused();

  // Reorders nodes so that each follows its inputs' producers. Fails on a cycle.
  void sort();

 private:
  // The copy's links still point into the original.
  Graph& operator=(const Graph&) = default;

  std::list<Node> nodes_;
  std::deque<Value> values_;
  std::vector<ValueInfo> outputs_;
  std::unordered_map<std::string, Value*> by_name_;
};

// Checks the links and the order. Passes must leave a graph that passes.
void verify(const Graph& graph);

}  // namespace quant8::inline graph
