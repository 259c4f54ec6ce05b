#pragma once

#include <string>

#include "base/tensor.h"

namespace quant8::onnx {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Copies a TensorProto's elements, from its raw or its typed field.
NamedTensor read_tensor(std::string_view bytes);

}  // namespace quant8::onnx
