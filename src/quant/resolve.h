#pragma once

#include "quant/inherit.h"

namespace quant8 {

// Gives every tensor and pass-through node of the survey its qtype, by docs/qtypes.md.
Report resolve(Survey& survey, const Inheritance& inheritance, const QuantizeOptions& options);

// Rewrites the surveyed graph as a standard QDQ graph with those qtypes.
void insert_quantization(Graph& graph, const Survey& survey);

}  // namespace quant8
