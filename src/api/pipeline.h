#pragma once

// The stages between a file's bytes and a graph that can run or be quantized.

#include "graph/regions.h"

namespace quant8::api {

// The graph in the internal opset, with its tensors inferred. Nothing is folded yet.
Graph load(std::string_view bytes);

// Turns QDQ patterns into nodes on codes, and assigns regions. Returns their precisions.
std::vector<Precision> lower(Graph& graph, bool fuses = true);

// After this an Executor can take the graph.
void lay_out(Graph& graph, bool propagates_layouts = true);

// Merges pads and epilogues into a laid-out graph's convolutions. It changes no bit of a result,
// but hides the tensors in between.
void fuse_convolutions(Graph& graph);

// A graph's input or output, as callers see it.
struct ValueMetadata {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<std::vector<int64_t>> dims;  // nothing if even the rank is unknown
  std::vector<std::string> dim_names;        // empty where a dimension has none
  std::optional<QType> qtype;
  StorageType storage_type = StorageType::kNone;
};

std::vector<ValueMetadata> describe_values(const std::vector<ValueInfo>& value_infos);

// Gives the inputs and outputs that hold codes their qtypes.
void find_io_qtypes(Graph& graph);

}  // namespace quant8::api
