#include "ops/table.h"

namespace quant8 {

std::span<const OpRow> qlinear_ops() { return {}; }

}  // namespace quant8
