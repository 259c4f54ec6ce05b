#include "api/convert.h"
#include "api/matmul.h"
#include "records.h"

namespace quant8::bindings {

// clang-format off
QUANT8_RECORD(api::Operand, field("tensor", x.tensor), field("qtype", x.qtype));
QUANT8_RECORD(api::MatMulOptions,
  field("bias", x.bias), field("rowBias", x.row_bias), field("lowest", x.clamp.lowest),
  field("highest", x.clamp.highest), field("output", x.output));
// clang-format on

EMSCRIPTEN_BINDINGS(arithmetic) {
  using api::Packed, emscripten::class_, emscripten::function;

  class_<Packed>("Packed")
      .smart_ptr<std::shared_ptr<Packed>>("PackedHandle")
      .function("multiply", Exported<&Packed::multiply>::call);
  function("pack", Exported<create<Packed, const api::Operand&>>::call);
  function("matmul", Exported<api::matmul>::call);
  function("requantize", Exported<api::requantize>::call);
  function("concatenate", Exported<api::concatenate>::call);
}

}  // namespace quant8::bindings
