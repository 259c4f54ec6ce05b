#include "api/operand.h"

#include <cmath>

#include "base/error.h"

namespace quant8::api {

void check_qtype(const QType& qtype, size_t count, const std::string& what) {
  if (!qtype.is_float() && !is_code(qtype.dtype) && qtype.dtype != DType::kInt32) {
    invalid_input(what, " is ", name_of(qtype.dtype),
                  ". Use int8, uint8, int16, uint16 or float32");
  }
  for (const size_t size : {qtype.scales.size(), qtype.zero_points.size()}) {
    if (size != 1 && size != count)
      invalid_input(what, " has ", size, " scales or zero points, but needs 1",
                    count != 1 ? text(" or ", count) : "");
  }
  if (qtype.is_float()) {
    if (qtype != QType{}) invalid_input(what, " is float32, which has no scale or zero point");
    return;
  }
  for (const float scale : qtype.scales) {
    if (!std::isnormal(scale) || scale < 0)
      invalid_input(what, " has scale ", scale, ", but a scale must be finite and positive");
  }
  for (const int32_t zero_point : qtype.zero_points) {
    if (zero_point < lowest_code(qtype.dtype) || zero_point > highest_code(qtype.dtype)) {
      invalid_input(what, " has zero point ", zero_point, ", which is outside ",
                    name_of(qtype.dtype));
    }
  }
}

QType checked_for(QType qtype, const Shape& shape, const std::string& what) {
  if (qtype.scales.size() == 1 && qtype.zero_points.size() == 1)
    qtype.axis.reset();
  else if (!qtype.axis)
    invalid_input(what, " has several scales or zero points, so it needs an axis");
  else if (*qtype.axis >= shape.size())
    invalid_input(what, " has an axis that shape ", describe(shape), " lacks");
  const size_t count = qtype.axis ? static_cast<size_t>(shape[*qtype.axis]) : 1;
  check_qtype(qtype, count, what);
  if (qtype.scales.size() != count) qtype.scales = std::vector(count, qtype.scales[0]);
  if (qtype.zero_points.size() != count)
    qtype.zero_points = std::vector(count, qtype.zero_points[0]);
  return qtype;
}

}  // namespace quant8::api
