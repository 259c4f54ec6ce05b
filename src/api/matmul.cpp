#include "api/matmul.h"

#include <cmath>

namespace quant8::api {
namespace {

Factor factor_of(const Operand& operand) {
  return Factor::of(operand.tensor, Affine::of(operand.qtype));
}

void check_operand(const Operand& operand, size_t count, size_t axis_from_end, const char* name) {
  const QType& qtype = operand.qtype;
  if (qtype.dtype == DType::kInt32) invalid_input(name, " is int32. Requantize it first");
  check_qtype(qtype, count, name);
  const bool varies = qtype.scales.size() > 1 || qtype.zero_points.size() > 1;
  if (varies && qtype.axis && *qtype.axis + axis_from_end != operand.tensor.shape.size()) {
    invalid_input(name, " has scales on axis ", *qtype.axis,
                  ", but they may vary only over the rows of a and the columns of b");
  }
}

template <class T>
std::vector<T> checked_bias(const std::vector<double>& values, int64_t count, const char* name) {
  if (values.size() > 1 && std::ssize(values) != count)
    invalid_input(name, " has ", values.size(), " values, but needs 1 or ", count);
  std::vector<T> result;
  for (const double value : values) {
    const bool is_int32 = value == std::trunc(value) && value >= lowest_code(DType::kInt32) &&
                          value <= highest_code(DType::kInt32);
    if (std::is_integral_v<T> && !is_int32)
      invalid_input(name, " holds ", value,
                    ", but it is added to the accumulators, so it must be int32");
    result.push_back(static_cast<T>(value));
  }
  return result;
}

// A step of an accumulator is worth the product of the operands' scales.
QType accumulator_qtype(const QType& a, const QType& b, const Shape& shape, bool has_columns) {
  QType qtype = {.dtype = DType::kInt32, .scales = {}};
  for (const float row_scale : a.scales) {
    for (const float column_scale : b.scales) qtype.scales.push_back(row_scale * column_scale);
  }
  if (a.scales.size() > 1 && b.scales.size() == 1)
    qtype.axis = shape.size() - (has_columns ? 2 : 1);
  if (a.scales.size() == 1 && b.scales.size() > 1) qtype.axis = shape.size() - 1;
  return qtype;
}

}  // namespace

Packed::Packed(Operand b)
    : b_(std::move(b)),
      product_(b_.qtype.is_float() ? DType::kFloat32 : DType::kUint8,
               b_.qtype.is_float() ? MatrixProduct::Overflow::kUseFloats
                                   : MatrixProduct::Overflow::kRefuse) {
  const Shape& shape = b_.tensor.shape;
  if (shape.empty()) invalid_input("b is a scalar, but needs at least one dimension");
  check_operand(b_, shape.size() > 1 ? static_cast<size_t>(shape.back()) : 1, 1, "b");
  if (product_.prepack(factor_of(b_))) b_.tensor = {b_.tensor.dtype, shape};
}

void Packed::check_left(const Operand& a, size_t rows) const {
  check_operand(a, rows, 2, "a");
  if (a.qtype.is_float() != b_.qtype.is_float()) {
    invalid_input("a is ", name_of(a.qtype.dtype), " and b is ", name_of(b_.qtype.dtype),
                  ", but both must be codes or both float32");
  }
}

// The finish stage's row bias is an integer, so a real one is added to float products afterwards.
void Packed::multiply_floats(const Operand& a, const MatMulOptions& options,
                             const GemmOutput& output, const ProductShape& shape) {
  const std::vector<float> bias = checked_bias<float>(options.bias, shape.columns, "bias");
  const std::vector<float> row_bias = checked_bias<float>(options.row_bias, shape.rows, "rowBias");
  GemmOutput first = output;
  first.real_bias = {bias};
  if (row_bias.empty()) return product_.run(factor_of(a), factor_of(b_), first, scratch_);

  const Tensor sums = Tensor::allocate(DType::kFloat32, shape.output);
  product_.run(factor_of(a), factor_of(b_),
               {.data = sums.data, .row_stride = output.row_stride, .real_bias = {bias}}, scratch_);
  const Clamp clamp = within_dtype(output.clamp, output.dtype);
  for (size_t i = 0; i < sums.size(); i += output.row_stride) {
    const size_t row = i / output.row_stride % static_cast<size_t>(shape.rows);
    const Encoding encoding = {output.dtype, output.affine.scale(row),
                               output.affine.zero_point(row)};
    const auto real = [&](double code) {
      return static_cast<float>((code - encoding.zero_point) * encoding.scale);
    };
    for (float& x : sums.values<float>().subspan(i, output.row_stride)) {
      x = std::clamp(x + Broadcast<float>{row_bias}.at(row, 0), real(clamp.lowest),
                     real(clamp.highest));
    }
    convert(sums.at(i), {}, static_cast<std::byte*>(output.data) + i * size_of(output.dtype),
            encoding, output.row_stride);
  }
}

Operand Packed::multiply(const Operand& a, const MatMulOptions& options) {
  const ProductShape shape =
      product_shape(a.tensor.shape, b_.tensor.shape, ErrorCode::kInvalidInput);
  const auto rows = static_cast<size_t>(shape.rows);
  check_left(a, rows);
  if (!(options.clamp.lowest <= options.clamp.highest))
    invalid_input("clamp is [", options.clamp.lowest, ", ", options.clamp.highest,
                  "], but needs min <= max");

  const bool has_columns = b_.tensor.shape.size() > 1;
  QType qtype;
  if (options.output) {
    qtype = *options.output;
    if (qtype.dtype == DType::kInt32)
      invalid_input("output can't be int32. Leave it out to get the accumulators");
    check_qtype(qtype, rows, "output");
    qtype.axis.reset();
    if (qtype.scales.size() > 1 || qtype.zero_points.size() > 1)
      qtype.axis = shape.output.size() - (has_columns ? 2 : 1);
  } else if (!a.qtype.is_float()) {
    if (!is_8_bit(a.qtype.dtype) || !is_8_bit(b_.qtype.dtype))
      invalid_input("sums of 16-bit codes don't fit int32. Pass an output qtype, or 'float32'");
    qtype = accumulator_qtype(a.qtype, b_.qtype, shape.output, has_columns);
  }

  const Tensor result = Tensor::allocate(qtype.dtype, shape.output);
  GemmOutput output = {.data = result.data,
                       .dtype = qtype.dtype,
                       .row_stride = static_cast<size_t>(shape.columns),
                       .clamp = options.clamp};
  if (options.output) output.affine = Affine::of(qtype);
  if (a.qtype.is_float()) {
    multiply_floats(a, options, output, shape);
  } else {
    const std::vector<int32_t> bias = checked_bias<int32_t>(options.bias, shape.columns, "bias");
    const std::vector<int32_t> row_bias =
        checked_bias<int32_t>(options.row_bias, shape.rows, "rowBias");
    output.bias = {bias};
    output.row_bias = {row_bias};
    product_.run(factor_of(a), factor_of(b_), output, scratch_);
  }
  return {result, qtype};
}

}  // namespace quant8::api
