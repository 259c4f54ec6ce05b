#include "base/text.h"

#include <array>
#include <cstdio>

namespace quant8 {

void TextPart::append_to(std::string& out) const {
  if (kind_ == Kind::kText) {
    out += text_;
  } else if (kind_ == Kind::kInteger) {
    out += std::to_string(integer_);
  } else {
    std::array<char, 32> digits{};
    out.append(digits.data(), std::snprintf(digits.data(), digits.size(), "%g", real_));
  }
}

std::string join_parts(std::initializer_list<TextPart> parts) {
  std::string out;
  for (const TextPart& part : parts) part.append_to(out);
  return out;
}

std::string quote(std::string_view name) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out = "'";
  for (size_t i = 0; i < name.size(); ++i) {
    const auto byte_at = [&](size_t at) { return static_cast<unsigned char>(name[at]); };
    // In UTF-8, the C1 controls are 0xC2 followed by 0x80 to 0x9F.
    const bool is_c1 = byte_at(i) == 0xC2 && i + 1 < name.size() && byte_at(i + 1) < 0xA0;
    if (is_c1) ++i;
    const unsigned char byte = byte_at(i);
    if (is_c1 || byte < 0x20 || byte == 0x7F) {
      out += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    } else {
      out += name[i];
    }
  }
  return out + "'";
}

std::string listed(std::span<const std::string> items) {
  std::string out;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += i + 1 == items.size() ? " and " : ", ";
    out += items[i];
  }
  return out;
}

}  // namespace quant8
