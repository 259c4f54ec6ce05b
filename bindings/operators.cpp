#include "api/operators.h"

#include "records.h"

namespace quant8::bindings {

// clang-format off
QUANT8_RECORD(api::OperatorInfo,
  field("name", x.name), field("sinceOpset", x.since_opset), field("role", x.role),
  field("isRewritten", x.is_rewritten));
// clang-format on

EMSCRIPTEN_BINDINGS(operators) {
  emscripten::function("listOperators", Exported<api::list_operators>::call);
}

}  // namespace quant8::bindings
