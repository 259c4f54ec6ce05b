#pragma once

#include "base/tensor.h"
#include "onnx/external.h"

namespace quant8::onnx {

// Copies a TensorProto's elements, from its raw or its typed field or from external data.
Tensor read_tensor(std::string_view bytes, ExternalFiles& files);

}  // namespace quant8::onnx
