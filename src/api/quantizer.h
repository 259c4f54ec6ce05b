#pragma once

#include "api/calibrator.h"

namespace quant8::api {

Report resolve_qtypes(std::string_view model, const QuantizeOptions& options);
Quantized quantize(std::string_view model, const QuantizeOptions& options);
Quantized quantize_with(std::string_view model, const QuantizeOptions& options,
                        const MomentsByName& moments);

}  // namespace quant8::api
