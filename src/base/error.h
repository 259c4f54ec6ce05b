#pragma once

#include <stdexcept>

#include "base/text.h"

namespace quant8 {

enum class ErrorCode : uint8_t {
  kInvalidModel,
  kUnsupported,
  kInvalidInput,
  kInvalidOption,
  kQTypeConflict,
  kLimitExceeded,
  kOutOfMemory,
};

// The spelling that JavaScript sees, such as "INVALID_MODEL".
std::string_view name_of(ErrorCode code);

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

[[noreturn]] void throw_error(ErrorCode code, std::initializer_list<TextPart> parts);

template <class... Parts>
[[noreturn]] void fail(ErrorCode code, const Parts&... parts) {
  throw_error(code, {TextPart(parts)...});
}

template <class... Parts>
[[noreturn]] void invalid_model(const Parts&... parts) {
  fail(ErrorCode::kInvalidModel, parts...);
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  fail(ErrorCode::kUnsupported, parts...);
}

template <class... Parts>
[[noreturn]] void invalid_input(const Parts&... parts) {
  fail(ErrorCode::kInvalidInput, parts...);
}

template <class... Parts>
[[noreturn]] void invalid_option(const Parts&... parts) {
  fail(ErrorCode::kInvalidOption, parts...);
}

}  // namespace quant8
