#pragma once

// The chains that will be tables, and the ranges of what they give.

#include "ops/core/table.h"
#include "ops/quantized/table_chain.h"
#include "quant/resolve/scheme.h"

namespace quant8::inline quant {

// Only its last node's output is read elsewhere.
struct Table : TableChain {
  const Value& result() const { return *nodes.back()->output(); }
  bool owns_source() const { return owns(*source); }

  // The results for a source in `range`.
  Range image(const Range& range) const;

  // The part of the number line outside which the function is flat, to within `tolerance` or a
  // small share of its variation around 0, whichever is less. An end that isn't flat is infinite.
  Range unsaturated_range(double tolerance = std::numeric_limits<double>::infinity()) const;
};

// The longest tables, in graph order. `may_join` can keep nodes out of them.
std::vector<Table> find_tables(const Graph& graph,
                               const std::function<bool(const Node&)>& may_join = {});

}  // namespace quant8::inline quant
