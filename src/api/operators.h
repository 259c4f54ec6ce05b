#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace quant8::api {

struct OperatorInfo {
  std::string name;
  int32_t since_opset = 0;
  std::string role;
  bool is_rewritten = false;
};

// The operators that a model may hold.
std::vector<OperatorInfo> list_operators();

}  // namespace quant8::api
