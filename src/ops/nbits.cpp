#include "ops/table.h"

namespace quant8 {

std::span<const OpRow> nbits_ops() { return {}; }

}  // namespace quant8
