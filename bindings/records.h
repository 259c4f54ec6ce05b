#pragma once

// The fields of each struct that crosses to JavaScript. web/native.ts declares the same.

#include "api/convert.h"
#include "api/inspect.h"
#include "api/matmul.h"
#include "api/quantizer.h"
#include "api/session.h"
#include "marshal.h"

namespace quant8::bindings {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define QUANT8_RECORD(Type, ...)                                    \
  template <>                                                       \
  struct Marshal<Type> : Record<Type> {                             \
    static void fields(auto& x, const auto& field) { __VA_ARGS__; } \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
QUANT8_RECORD(QType,
  field("dtype", x.dtype), field("scales", x.scales), field("zeroPoints", x.zero_points),
  field("axis", x.axis));
QUANT8_RECORD(api::TerminalInfo,
  field("name", x.name), field("type", x.dtype), field("dims", x.dims),
  field("dimNames", x.dim_names), field("qtype", x.qtype));

QUANT8_RECORD(api::SessionOptions,
  field("keep", x.keep), field("fixedDimensions", x.fixed_dimensions),
  field("optimizes", x.optimizes));
QUANT8_RECORD(api::StepInfo,
  field("operator", x.op), field("kernel", x.kernel), field("layout", x.layout),
  field("inputs", x.inputs), field("outputs", x.outputs), field("inputQTypes", x.input_qtypes),
  field("outputQTypes", x.output_qtypes), field("region", x.region),
  field("sourceNodes", x.source_nodes));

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

QUANT8_RECORD(api::NodeInfo,
  field("name", x.name), field("operator", x.op), field("inputs", x.inputs),
  field("outputs", x.outputs));
QUANT8_RECORD(api::RegionInfo,
  field("isQuantized", x.is_quantized), field("nodes", x.nodes), field("inputs", x.inputs),
  field("outputs", x.outputs), field("reasons", x.reasons));
QUANT8_RECORD(api::Inspection,
  field("opset", x.opset), field("inputs", x.inputs), field("outputs", x.outputs),
  field("nodes", x.nodes), field("tensors", x.tensors), field("unsupported", x.unsupported),
  field("qtypes", x.qtypes), field("regions", x.regions));

QUANT8_RECORD(api::Operand, field("tensor", x.tensor), field("qtype", x.qtype));
QUANT8_RECORD(api::MatMulOptions,
  field("bias", x.bias), field("rowBias", x.row_bias), field("lowest", x.clamp.lowest),
  field("highest", x.clamp.highest), field("output", x.output));
// clang-format on

#undef QUANT8_RECORD

}  // namespace quant8::bindings
