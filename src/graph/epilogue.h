#pragma once

#include "base/qtype.h"
#include "base/tensor.h"

namespace quant8::inline graph {

// The steps that fusion has merged into the end of a node, in the order in which they run. Before
// them, a product scales its sums and adds its bias, as its ports and inputs say. Any node whose
// row says so may have the clamp, and only a Conv has the others.
struct Epilogue {
  // What the node's output was, before a table or a residual came after it.
  struct Rounding {
    DType dtype;
    std::optional<QType> qtype;
    Clamp clamp;
  };

  // Has an entry for the bits of each 8-bit code.
  struct Table {
    Tensor entries;
    std::optional<QType> qtype;
  };

  // Among the channels of a Concat's output. The node's output is then that whole tensor.
  struct Place {
    size_t first_channel;
    size_t channels;  // in all
  };

  std::optional<Rounding> rounding;
  std::optional<Table> table;
  bool adds_residual = false;  // which is one of the node's inputs, since it changes with each run
  Clamp clamp;                 // a Relu or a Clip, in real values
  std::optional<Place> place;
};

}  // namespace quant8::inline graph
