#include "api/quantizer.h"

#include "records.h"

namespace quant8::bindings {

// clang-format off
QUANT8_RECORD(Range, field("min", x.min), field("max", x.max));
QUANT8_RECORD(Force,
  field("dtype", x.dtype), field("scale", x.scale), field("zeroPoint", x.zero_point));
QUANT8_RECORD(QuantizeOptions,
  field("forces", x.forces), field("ranges", x.ranges), field("calibrated", x.calibrated),
  field("scheme", x.scheme), field("strict", x.strict), field("include", x.include),
  field("exclude", x.exclude), field("exposesCodes", x.exposes_codes),
  field("exposed", x.exposed));
QUANT8_RECORD(Conversion,
  field("tensor", x.tensor), field("from", x.from), field("to", x.to), field("reason", x.reason));
QUANT8_RECORD(Warning,
  field("code", x.code), field("tensor", x.tensor), field("message", x.message));
QUANT8_RECORD(Choice,
  field("tensor", x.tensor), field("qtype", x.qtype), field("reason", x.reason));
QUANT8_RECORD(Report,
  field("qtypes", x.qtypes), field("conversions", x.conversions), field("warnings", x.warnings),
  field("choices", x.choices));
QUANT8_RECORD(api::Quantized,
  field("report", x.report), field("model", copy_out(x.model.data(), x.model.size())));
// clang-format on

EMSCRIPTEN_BINDINGS(quantizer) {
  using api::Calibrator, emscripten::class_, emscripten::function;

  class_<Calibrator>("Calibrator")
      .smart_ptr<std::shared_ptr<Calibrator>>("CalibratorHandle")
      .function("inputs", Exported<&Calibrator::inputs>::call)
      .function("add", Exported<&Calibrator::add>::call)
      .function("ranges", Exported<&Calibrator::ranges>::call);
  function("createCalibrator", Exported<create<Calibrator, std::string_view>>::call);
  function("resolveQTypes", Exported<api::resolve_qtypes>::call);
  function("quantize", Exported<api::quantize>::call);
}

}  // namespace quant8::bindings
