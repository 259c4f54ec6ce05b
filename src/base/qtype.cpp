#include "base/qtype.h"

#include "base/text.h"

namespace quant8 {

std::string describe(const QType& qtype) {
  const std::string_view dtype = name_of(qtype.dtype);
  if (qtype.is_float()) return std::string(dtype);
  if (qtype.axis)
    return text(dtype, " (", qtype.scales.size(), " scales on axis ", *qtype.axis, ")");
  return text(dtype, " (scale ", qtype.scales[0], ", zero point ", qtype.zero_points[0], ")");
}

}  // namespace quant8
