#pragma once

#include "kernels/reals.h"
#include "kernels/window.h"

namespace quant8 {

// Both pool one channels-last image.

// Compares floats or codes as they are stored.
void max_pool(const std::byte* source, DType dtype, const Window& window, std::byte* target);

void average_pool(const Reals& source, const Window& window, bool counts_padding,
                  const Reals& target, Scratch& scratch);

}  // namespace quant8
