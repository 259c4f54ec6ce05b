#include "onnx/functions.h"

#include "base/error.h"
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/message.h"
#include "onnx/read_graph.h"

namespace quant8::onnx {
namespace {

std::string key_of(std::string_view domain, std::string_view name, std::string_view overload) {
  return text(quote(is_onnx_domain(domain) ? "" : domain), quote(name), quote(overload));
}

std::string key_of_call(std::string_view node) {
  return key_of(text_field(node, node::kDomain), text_field(node, node::kOpType),
                text_field(node, node::kOverload));
}

}  // namespace

void check_node_count(int64_t count) {
  if (count <= limits.nodes) return;
  fail(ErrorCode::kLimitExceeded, "the model has more than ", limits.nodes,
       " nodes, with its subgraphs and function calls. env.limits.nodes sets that limit");
}

void check_nesting(int64_t depth) {
  if (depth <= limits.nesting) return;
  fail(ErrorCode::kLimitExceeded, "subgraphs and function calls nest more than ", limits.nesting,
       " deep. env.limits.nesting sets that limit");
}

Functions::Functions(std::string_view model) {
  for (const std::string_view bytes : all_fields(model, model::kFunction)) {
    const std::string_view name = text_field(bytes, function::kName);
    const std::string key =
        key_of(text_field(bytes, function::kDomain), name, text_field(bytes, function::kOverload));
    if (!functions_.emplace(key, Function{bytes}).second)
      invalid_model("function ", quote(name), " is defined twice");
  }
}

std::optional<std::string_view> Functions::called_by(std::string_view node) const {
  if (functions_.empty()) return std::nullopt;
  const auto found = functions_.find(key_of_call(node));
  return found != functions_.end() ? std::optional(found->second.bytes) : std::nullopt;
}

void Functions::check_expansion(std::string_view graph) {
  count_nodes(all_fields(graph, graph::kNode), 0);
}

int64_t Functions::count_nodes(const std::vector<std::string_view>& nodes, int64_t depth) {
  check_nesting(depth);
  int64_t count = std::ssize(nodes);
  for (const std::string_view node : nodes) {
    check_node_count(count);
    for (const std::string_view attribute : all_fields(node, node::kAttribute)) {
      if (const auto body = find_field(attribute, attribute::kGraph))
        count += count_nodes(all_fields(*body, graph::kNode), depth + 1);
    }
    if (functions_.empty()) continue;
    const auto called = functions_.find(key_of_call(node));
    if (called != functions_.end()) count += count_call(called->second, depth + 1);
  }
  check_node_count(count);
  return count;
}

int64_t Functions::count_call(Function& function, int64_t depth) {
  if (function.node_count) return *function.node_count;
  if (function.is_being_counted)
    invalid_model("function ", quote(text_field(function.bytes, function::kName)), " calls itself");
  function.is_being_counted = true;
  function.node_count = count_nodes(all_fields(function.bytes, function::kNode), depth);
  return *function.node_count;
}

}  // namespace quant8::onnx
