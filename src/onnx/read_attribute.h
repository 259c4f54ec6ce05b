#pragma once

#include "graph/attributes.h"
#include "onnx/external.h"

namespace quant8::onnx {

// The value of an AttributeProto that holds neither a graph nor a reference.
AttributeValue read_attribute(std::string_view bytes, ExternalFiles& files);

}  // namespace quant8::onnx
