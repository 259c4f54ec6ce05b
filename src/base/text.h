#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace quant8 {

// One piece of a message. std::format would add a fifth to the wasm file.
class TextPart {
 public:
  TextPart(const char* text) : text_(text) {}
  TextPart(std::string_view text) : text_(text) {}
  TextPart(const std::string& text) : text_(text) {}
  template <std::integral T>
  TextPart(T number) : kind_(Kind::kInteger), integer_(static_cast<int64_t>(number)) {}
  TextPart(double number) : kind_(Kind::kReal), real_(number) {}

  void append_to(std::string& out) const;

 private:
  enum class Kind : uint8_t { kText, kInteger, kReal };
  Kind kind_ = Kind::kText;
  std::string_view text_;
  int64_t integer_ = 0;
  double real_ = 0;
};

std::string join_parts(std::initializer_list<TextPart> parts);

template <class... Parts>
std::string text(const Parts&... parts) {
  return join_parts({TextPart(parts)...});
}

// A name from a model or a user, in quotes, with control characters escaped so that it stays
// text in a terminal.
std::string quote(std::string_view name);

// "a", "a and b" or "a, b and c".
std::string listed(std::span<const std::string> items);

}  // namespace quant8
