#pragma once

#include "base/qtype.h"
#include "base/tensor.h"

namespace quant8::api {

// A tensor with its qtype. Here a qtype may have one scale beside many zero points, or the reverse.
struct Operand {
  Tensor tensor;
  QType qtype;
};

// Fails unless the scales are finite and positive, the zero points fit the dtype, and there is one
// of each or `count`. `what` names the qtype in messages.
void check_qtype(const QType& qtype, size_t count, const std::string& what);

// The same for a tensor of `shape`, with the count taken from the qtype's axis. The result has as
// many scales as zero points.
QType checked_for(QType qtype, const Shape& shape, const std::string& what);

}  // namespace quant8::api
