#include "passes/patterns.h"

#include <cmath>

#include "ops/core/op.h"

namespace quant8::inline passes {
namespace {

Node* if_plain(Node* node, std::string_view op) {
  if (node == nullptr || node->op != op || node->epilogue.clamp != Clamp{}) return nullptr;
  const auto has_qtype = [](const Port& port) { return port.qtype.has_value(); };
  const bool is_quantized =
      std::ranges::any_of(node->inputs, has_qtype) || std::ranges::any_of(node->outputs, has_qtype);
  return is_quantized ? nullptr : node;
}

}  // namespace

Node* produced_by(const Value* value, std::string_view op) {
  return value != nullptr ? if_plain(value->producer, op) : nullptr;
}

Node* read_only_by(const Value& value, std::string_view op) {
  return if_plain(value.sole_reader(), op);
}

std::optional<float> scalar_constant(const Value* value, size_t rank) {
  if (value == nullptr || !value->constant || value->dtype != DType::kFloat32) return std::nullopt;
  if (value->constant->size() != 1 || value->constant->shape.size() > rank) return std::nullopt;
  return value->constant->values<float>()[0];
}

bool is_about(const Value* value, float expected, size_t rank) {
  const std::optional<float> found = scalar_constant(value, rank);
  return found && std::abs(*found - expected) <= std::abs(expected) * 1e-6F;
}

std::vector<Value*> factors_of(Value* product, std::vector<Node*>& nodes) {
  constexpr size_t kMostFactors = 4;
  std::vector<Value*> factors = {product};
  for (size_t i = 0; i < factors.size() && factors.size() < kMostFactors;) {
    Node* node = produced_by(factors[i], "Mul");
    if (node == nullptr || (factors[i] != product && factors[i]->sole_reader() == nullptr)) {
      ++i;
      continue;
    }
    nodes.push_back(node);
    factors[i] = node->input(0);
    factors.push_back(node->input(1));
  }
  return factors;
}

bool varies_only_along(const Shape& shape, size_t rank, size_t later_axes, int64_t count) {
  if (shape.size() > rank || !is_known(shape)) return false;
  const int64_t size = element_count(shape);
  return size == 1 || (size == count && shape.size() > later_axes &&
                       shape[shape.size() - 1 - later_axes] == count);
}

bool decline(Node& node, std::string_view fusion, std::string_view reason) {
  std::string sentence = text(fusion, ": ", reason);
  if (std::ranges::count(node.declined, sentence) == 0)
    node.declined.push_back(std::move(sentence));
  return false;
}

void rewrite(Graph& graph, Node& node, std::string op, const std::vector<Port>& inputs,
             const std::vector<Node*>& parts) {
  const auto add_name = [&](const std::string& name) {
    if (std::ranges::count(node.fused_names, name) == 0) node.fused_names.push_back(name);
  };
  for (const Node* part : parts) {
    if (part == &node) continue;
    for (const std::string& name : part->fused_names) add_name(name);
    add_name(part->name);
  }
  node.op = std::move(op);
  graph.keep_inputs(node, 0);
  for (size_t i = 0; i < inputs.size(); ++i) graph.set_input(node, i, inputs[i]);
}

}  // namespace quant8::inline passes
