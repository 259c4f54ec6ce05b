#pragma once

#include "api/calibrator.h"

namespace quant8::api {

struct Quantized {
  Report report;
  std::string model;
};

Report resolve_qtypes(std::string_view model, const QuantizeOptions& options);
Quantized quantize(std::string_view model, const QuantizeOptions& options);

}  // namespace quant8::api
