#pragma once

// The stages between a file's bytes and a graph that can run or be quantized.

#include "graph/regions.h"

namespace quant8::api {

struct Optimizations {
  bool fuses = true;
  bool propagates_layouts = true;
};

// The graph in the internal opset, with its tensors inferred. Nothing is folded yet.
Graph load(std::string_view bytes);

// Turns QDQ patterns into nodes on codes, and assigns regions. Returns their precisions.
std::vector<Precision> lower(Graph& graph, const Optimizations& optimizations);

// The last stage before an Executor.
void lay_out(Graph& graph, const Optimizations& optimizations);

// A graph's input or output, as callers see it.
struct TerminalInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<std::vector<int64_t>> dims;  // nothing if even the rank is unknown
  std::vector<std::string> dim_names;        // empty where a dimension has none
  std::optional<QType> qtype;
  Narrow narrow = Narrow::kNone;
};

std::vector<TerminalInfo> describe_terminals(const std::vector<Terminal>& terminals);

// Gives the inputs and outputs that hold codes their qtypes.
void find_terminal_qtypes(Graph& graph);

}  // namespace quant8::api
