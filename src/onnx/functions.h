#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quant8::onnx {

// A model's own functions, which the reader inlines.
class Functions {
 public:
  explicit Functions(std::string_view model);

  // The FunctionProto that a NodeProto calls, if it calls one.
  std::optional<std::string_view> called_by(std::string_view node) const;

  // Fails if a GraphProto would pass the limits on nodes or nesting once it is inlined. Each
  // function is counted once, so this is quick even where calls double at every level.
  void check_expansion(std::string_view graph);

 private:
  struct Function {
    std::string_view bytes;
    bool is_being_counted = false;
    std::optional<int64_t> node_count;
  };

  int64_t count_nodes(const std::vector<std::string_view>& nodes, int64_t depth);
  int64_t count_call(Function& function, int64_t depth);

  std::map<std::string, Function> functions_;
};

void check_node_count(int64_t count);
void check_nesting(int64_t depth);

}  // namespace quant8::onnx
