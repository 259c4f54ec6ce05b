#include "base/error.h"

#include <array>

namespace quant8 {

std::string_view name_of(ErrorCode code) {
  constexpr std::array kNames = {"INVALID_MODEL",  "UNSUPPORTED",    "INVALID_INPUT",
                                 "INVALID_OPTION", "QTYPE_CONFLICT", "LIMIT_EXCEEDED",
                                 "OUT_OF_MEMORY"};
  return kNames[static_cast<size_t>(code)];
}

void throw_error(ErrorCode code, std::initializer_list<TextPart> parts) {
  throw Error(code, join_parts(parts));
}

}  // namespace quant8
