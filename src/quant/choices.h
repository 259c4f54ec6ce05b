#pragma once

// The forces that the quantizer adds for accuracy. They never touch a tensor that the user named.

#include "quant/component.h"

namespace quant8 {

// Quantizing pays only on the way into a product with weights. This leaves everything else in
// float, so that a last layer, whose range is the hardest to calibrate, is never clipped.
void keep_float_where_free(Survey& survey, const std::vector<Component>& components,
                           Report& report);

// Gives the input of a Relu or Clip the qtype of its output. No codes are spent on what is about
// to be clamped, the tensor is rounded once, and the runtime fuses the two nodes.
void adopt_clamped_qtypes(Survey& survey, const QuantizeOptions& options, Report& report);

}  // namespace quant8
