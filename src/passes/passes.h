#pragma once

// Rewrites that keep a graph's results. Each takes and leaves a graph whose tensors are inferred.

#include "graph/regions.h"

namespace quant8 {

// Evaluates nodes whose inputs are constants, except those that would dequantize one.
void fold_constants(Graph& graph);

// Moves the qtypes of QuantizeLinear and DequantizeLinear onto the ports of the nodes between
// them, so that those read and write codes.
void lower_to_codes(Graph& graph);

// Merges Relu and Clip into the node that produces their input.
void fuse_clamps(Graph& graph);

// Of a node in a lowered graph.
Precision precision_of(const Node& node);

// Gives convolutions and pools their channels-last tensors. With `propagates`, other operators
// work in whatever layout reaches them, and without it they get the model's own.
void assign_layouts(Graph& graph, bool propagates);

}  // namespace quant8
