#include "ops/table.h"

namespace quant8 {

std::span<const OpRow> control_ops() { return {}; }

}  // namespace quant8
