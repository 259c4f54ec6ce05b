#include "onnx/read_attribute.h"

#include "onnx/fields.h"
#include "onnx/message.h"
#include "onnx/read_tensor.h"

namespace quant8::onnx {

AttributeValue read_attribute(std::string_view bytes, ExternalFiles& files) {
  AttributeValue value;
  int64_t type = 0;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<std::string> strings;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case attribute::kType: type = message.integer(); break;
      case attribute::kFloat: value = message.real(); break;
      case attribute::kInt: value = message.integer(); break;
      case attribute::kString: value = message.string(); break;
      case attribute::kTensor: value = read_tensor(message.bytes(), files); break;
      case attribute::kFloats: message.each_float([&](float x) { floats.push_back(x); }); break;
      case attribute::kInts: message.each_integer([&](int64_t x) { integers.push_back(x); }); break;
      case attribute::kStrings: strings.push_back(message.string()); break;
      default: break;
    }
  }
  if (type == attribute_type::kInts || !integers.empty()) return integers;
  if (type == attribute_type::kFloats || !floats.empty()) return floats;
  if (type == attribute_type::kStrings || !strings.empty()) return strings;
  // proto3 writers leave out a value that is zero or empty.
  if (std::holds_alternative<std::monostate>(value)) {
    if (type == attribute_type::kInt) return int64_t{0};
    if (type == attribute_type::kFloat) return 0.0F;
    if (type == attribute_type::kString) return std::string();
  }
  return value;
}

}  // namespace quant8::onnx
