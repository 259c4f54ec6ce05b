#include "onnx/read_terminal.h"

#include "onnx/fields.h"
#include "onnx/message.h"

namespace quant8::onnx {
namespace {

void read_dim(std::string_view bytes, Shape& shape, std::vector<std::string>& names) {
  shape.push_back(kUnknown);
  names.emplace_back();
  for (Message message(bytes); message.next();) {
    // Some exporters write -1 for a free dimension.
    if (message.field() == dim::kValue) shape.back() = std::max(message.integer(), kUnknown);
    if (message.field() == dim::kParam) names.back() = message.string();
  }
}

void read_tensor_type(std::string_view bytes, Terminal& terminal) {
  for (Message message(bytes); message.next();) {
    if (message.field() == tensor_type::kElementType) {
      const int64_t number = message.integer();
      if (number != 0) terminal.dtype = dtype_from_onnx(number);
      terminal.declared_narrow = narrow_from_onnx(number);
    } else if (message.field() == tensor_type::kShape) {
      terminal.dim_names.clear();
      Shape& dims = terminal.shape.emplace();
      for (Message list(message.bytes()); list.next();) {
        if (list.field() == shape::kDim) read_dim(list.bytes(), dims, terminal.dim_names);
      }
    }
  }
}

}  // namespace

Terminal read_terminal(std::string_view bytes) {
  Terminal terminal;
  std::string_view type_bytes;
  for (Message message(bytes); message.next();) {
    if (message.field() == value_info::kName) terminal.name = message.string();
    if (message.field() == value_info::kType) type_bytes = message.bytes();
  }
  try {
    for (Message message(type_bytes); message.next();) {
      if (message.field() == type::kDenotation) continue;
      if (message.field() != type::kTensor)
        unsupported("sequences, maps and optionals are not supported");
      read_tensor_type(message.bytes(), terminal);
    }
    if (terminal.shape) element_count(*terminal.shape);
  } catch (const Error& error) {
    fail(error.code(), "tensor ", quote(terminal.name), ": ", error.what());
  }
  return terminal;
}

Terminal read_body_terminal(std::string_view bytes) {
  try {
    return read_terminal(bytes);
  } catch (const Error&) {
    return {.name = std::string(text_field(bytes, value_info::kName))};
  }
}

}  // namespace quant8::onnx
