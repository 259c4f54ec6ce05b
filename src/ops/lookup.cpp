#include "ops/table.h"

namespace quant8 {

std::span<const OpRow> lookup_ops() { return {}; }

}  // namespace quant8
