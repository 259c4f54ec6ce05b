#include "graph/graph.h"

namespace quant8::inline graph {
namespace {

// One constant may have a reader in every node, so a search for each would take quadratic time.
// The position is stale only if a pass has reordered the node's inputs.
void remove_reader(Value& value, const Node& reader, size_t position) {
  std::vector<Node*>& readers = value.readers;
  if (position >= readers.size() || readers[position] != &reader)
    position = static_cast<size_t>(std::ranges::find(readers, &reader) - readers.begin());
  readers[position] = readers.back();
  value.reader_inputs[position] = value.reader_inputs.back();
  readers[position]->reader_positions[value.reader_inputs[position]] = position;
  readers.pop_back();
  value.reader_inputs.pop_back();
}

}  // namespace

int64_t Value::least_size() const {
  int64_t count = 1;
  for (const int64_t dim : shape.value_or(Shape{})) count *= dim == kUnknown ? 1 : dim;
  return count;
}

const Tensor* Node::constant_input(size_t i) const {
  const Value* value = input(i);
  return value != nullptr && value->constant ? &*value->constant : nullptr;
}

NodeName::NodeName(const Node& node) : op(node.op), label(node.label()) {}

std::string describe(const NodeName& name) {
  const std::string op = quote(name.op);
  return text(op.substr(1, op.size() - 2), " node ", quote(name.label));
}

std::string describe(const Node& node) { return describe(NodeName(node)); }

Graph Graph::clone() const {
  // It is assigned, since libc++'s deque leaks if its copy constructor runs out of memory.
  Graph copy;
  copy = *this;
  const auto relink = [&](auto*& value) {
    if (value != nullptr) value = &copy.values_[value->id];
  };
  std::unordered_map<const Node*, Node*> twins;
  auto twin = copy.nodes_.begin();
  for (const Node& node : nodes_) {
    twins[&node] = &*twin;
    twin->position = twin;
    for (auto* ports : {&twin->inputs, &twin->outputs}) {
      for (Port& port : *ports) relink(port.value);
    }
    // Setting an attribute moves it to the end, so all are set to keep their order.
    for (const auto& [key, value] : node.attributes.all()) {
      const auto* body = std::get_if<Subgraph>(&value);
      twin->attributes.set(key,
                           body != nullptr ? std::make_shared<Graph>((*body)->clone()) : value);
    }
    ++twin;
  }
  for (Value& value : copy.values_) {
    relink(value.origin);
    if (value.producer != nullptr) value.producer = twins.at(value.producer);
    for (Node*& reader : value.readers) reader = twins.at(reader);
  }
  for (auto* value_infos : {&copy.inputs, &copy.outputs_}) {
    for (ValueInfo& value_info : *value_infos) relink(value_info.value);
  }
  for (auto& entry : copy.by_name_) relink(entry.second);
  return copy;
}

Value* Graph::find(const std::string& value_name) const {
  const auto found = by_name_.find(value_name);
  return found == by_name_.end() ? nullptr : found->second;
}

Value* Graph::add_value(const std::string& wanted_name, DType dtype,
                        const std::optional<Shape>& shape) {
  std::string unique = wanted_name;
  while (by_name_.contains(unique)) unique += text("_", values_.size());
  Value& value = values_.emplace_back(
      Value{.id = values_.size(), .name = unique, .dtype = dtype, .shape = shape});
  by_name_.emplace(std::move(unique), &value);
  return &value;
}

Value* Graph::add_constant(const std::string& wanted_name, const Tensor& tensor) {
  Value* value = add_value(wanted_name, tensor.dtype, tensor.shape);
  value->constant = tensor;
  return value;
}

Value* Graph::add_variant(const Value& like, std::string_view suffix, DType dtype) {
  Value* value = add_value(text(like.original().name, suffix), dtype, like.shape);
  value->origin = &like.original();
  value->layout = like.layout;
  return value;
}

void Graph::swap_names(Value& a, Value& b) {
  std::swap(a.name, b.name);
  by_name_[a.name] = &a;
  by_name_[b.name] = &b;
}

Node& Graph::add_node(Node* next, std::string op, std::vector<Port> node_inputs,
                      std::vector<Port> node_outputs) {
  const auto position = nodes_.emplace(next != nullptr ? next->position : nodes_.end());
  Node& node = *position;
  node.position = position;
  node.op = std::move(op);
  for (size_t i = 0; i < node_inputs.size(); ++i) set_input(node, i, std::move(node_inputs[i]));
  for (size_t i = 0; i < node_outputs.size(); ++i) set_output(node, i, std::move(node_outputs[i]));
  return node;
}

Node& Graph::add_before(Node& owner, std::string op, std::vector<Port> node_inputs, Port output) {
  Node& node = add_node(&owner, std::move(op), std::move(node_inputs), {std::move(output)});
  node.name = owner.name;
  node.region = owner.region;
  return node;
}

Node& Graph::add_after(Node& owner, std::string op, std::vector<Port> node_inputs, Port output) {
  Node& node = add_before(owner, std::move(op), std::move(node_inputs), std::move(output));
  nodes_.splice(std::next(owner.position), nodes_, node.position);
  return node;
}

void Graph::remove(Node& node) {
  keep_inputs(node, 0);
  for (size_t i = 0; i < node.outputs.size(); ++i) set_output(node, i, {});
  nodes_.erase(node.position);
}

void Graph::set_input(Node& node, size_t i, Port port) {
  if (i >= node.inputs.size()) node.inputs.resize(i + 1);
  if (i >= node.reader_positions.size()) node.reader_positions.resize(i + 1);
  if (Value* old = node.inputs[i].value; old != port.value) {
    if (old != nullptr) remove_reader(*old, node, node.reader_positions[i]);
    if (port.value != nullptr) {
      node.reader_positions[i] = port.value->readers.size();
      port.value->readers.push_back(&node);
      port.value->reader_inputs.push_back(i);
    }
  }
  node.inputs[i] = std::move(port);
}

void Graph::set_output(Node& node, size_t i, Port port) {
  if (i >= node.outputs.size()) node.outputs.resize(i + 1);
  Value* old = node.outputs[i].value;
  if (old != nullptr && old->producer == &node) old->producer = nullptr;
  if (port.value != nullptr) port.value->producer = &node;
  node.outputs[i] = std::move(port);
}

void Graph::keep_inputs(Node& node, size_t count) {
  while (node.inputs.size() > count) {
    set_input(node, node.inputs.size() - 1, {});
    node.inputs.pop_back();
  }
}

void Graph::add_output(ValueInfo value_info) {
  ++value_info.value->output_uses;
  outputs_.push_back(std::move(value_info));
}

void Graph::set_graph_output(size_t i, Value* value, const std::optional<QType>& qtype) {
  --outputs_[i].value->output_uses;
  ++value->output_uses;
  outputs_[i].value = value;
  outputs_[i].qtype = qtype;
}

void Graph::replace_uses(Value& from, Value& to) {
  if (&from == &to) return;
  while (!from.readers.empty()) {
    Node& reader = *from.readers.back();
    if (const size_t i = from.reader_inputs.back(); reader.input(i) == &from) {
      set_input(reader, i, {&to, reader.inputs[i].qtype});
      continue;
    }
    for (size_t i = 0; i < reader.inputs.size(); ++i) {
      if (reader.input(i) == &from) set_input(reader, i, {&to, reader.inputs[i].qtype});
    }
  }
  for (size_t i = 0; from.output_uses > 0; ++i) {
    if (outputs_[i].value == &from) set_graph_output(i, &to, outputs_[i].qtype);
  }
}

void Graph::remove_unused() {
  for (auto next = nodes_.end(); next != nodes_.begin();) {
    Node& node = *std::prev(next);
    const auto is_used = [](const Port& port) {
      return port.value != nullptr && port.value->is_used();
    };
    if (std::ranges::any_of(node.outputs, is_used)) {
      --next;
    } else {
      remove(node);
    }
  }
  for (Value& value : values_) {
    if (!value.is_used()) value.constant.reset();
  }
}

void Graph::sort() {
  // A node waits on a list of its first unproduced input, so a sorted graph keeps its order.
  std::list<Node> sorted;
  std::vector<bool> produced(values_.size());
  std::vector<std::vector<Node*>> waiting(values_.size());
  const auto first_missing = [&](const Node& node) -> const Value* {
    for (const Port& port : node.inputs) {
      if (port.value != nullptr && port.value->producer != nullptr && !produced[port.value->id])
        return port.value;
    }
    return nullptr;
  };
  std::vector<Node*> candidates;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) candidates.push_back(&*node);
  while (!candidates.empty()) {
    Node* node = candidates.back();
    candidates.pop_back();
    if (const Value* missing = first_missing(*node)) {
      waiting[missing->id].push_back(node);
      continue;
    }
    sorted.splice(sorted.end(), nodes_, node->position);
    for (const Port& port : node->outputs) {
      if (port.value == nullptr) continue;
      produced[port.value->id] = true;
      candidates.insert(candidates.end(), waiting[port.value->id].rbegin(),
                        waiting[port.value->id].rend());
    }
  }
  if (!nodes_.empty())
    invalid_model("the graph has a cycle, which ", describe(nodes_.front()), " depends on");
  nodes_.splice(nodes_.end(), sorted);
}

}  // namespace quant8::inline graph
