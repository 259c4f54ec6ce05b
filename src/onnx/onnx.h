#pragma once

#include <string>

#include "graph/graph.h"

namespace quant8::onnx {

// The graph as the file has it, sorted, with no operator looked at yet. It keeps no pointer into
// `bytes`.
Graph read_model(std::string_view bytes);

// The graph must hold only standard operators, with no qtypes on their ports.
std::string write_model(const Graph& graph);

}  // namespace quant8::onnx
