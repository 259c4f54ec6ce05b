#include "ops/table.h"

namespace quant8 {

std::span<const OpRow> dynamic_ops() { return {}; }

}  // namespace quant8
