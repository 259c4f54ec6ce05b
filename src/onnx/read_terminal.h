#pragma once

#include "graph/graph.h"

namespace quant8::onnx {

// A ValueInfoProto, as a terminal that has no value yet.
Terminal read_terminal(std::string_view bytes);

// A body's types are inferred, so one that we can't hold is left for its operators to report.
Terminal read_body_terminal(std::string_view bytes);

}  // namespace quant8::onnx
