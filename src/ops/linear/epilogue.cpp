#include "ops/linear/epilogue.h"

#include <cmath>

#include "ops/core/table.h"

namespace quant8::inline ops {
namespace {

bool is_in_accumulator_units(const Run& run, float factor, float alpha) {
  const std::optional<QType>& qtype = run.node.inputs[kBiasInput].qtype;
  if (!qtype || qtype->dtype != DType::kInt32) return false;
  const Affine left = affine_of(run.node.inputs[0]);
  const Affine weights = affine_of(run.node.inputs[kWeightInput]);
  for (size_t i = 0; i < std::max(qtype->scales.size(), weights.scales.values.size()); ++i) {
    const Encoding bias = qtype->at(qtype->scales.size() > 1 ? i : 0);
    const float unit = left.scale(0) * weights.scale(i) * alpha;
    // A scale that was stored as that product is within a rounding of it.
    if (bias.zero_point != 0 || std::abs(bias.scale * factor - unit) > std::abs(unit) * 2e-7F)
      return false;
  }
  return true;
}

}  // namespace

Affine left_affine(const Run& run, Scratch::Frame& frame) {
  const Tensor* scale = run.find(kLeftScaleInput);
  if (scale == nullptr) return affine_of(run.node.inputs[0]);
  return {{scale->values<const float>()}, {widened(run.find(kLeftZeroPointInput), frame)}};
}

std::span<const int32_t> widened(const Tensor* zero_points, Scratch::Frame& frame) {
  if (zero_points == nullptr) return {};
  const Tensor wide = {DType::kInt32, zero_points->shape,
                       frame.take<std::byte>(uint64_t{zero_points->size()} * sizeof(int32_t))};
  cast(*zero_points, wide);
  return wide.values<const int32_t>();
}

DType require_8_bit(DType dtype) {
  if (!is_8_bit(dtype))
    unsupported(name_of(dtype), " codes are not supported, only int8 and uint8");
  return dtype;
}

GemmOutput gemm_output(const Run& run, size_t columns) {
  const Port& port = run.node.outputs[0];
  GemmOutput output = {.data = run.output().data,
                       .dtype = run.output().dtype,
                       .row_stride = columns,
                       .affine = affine_of(port),
                       .clamp = clamp_in_codes(run.node.epilogue.clamp, encoding_of(port))};
  if (const Tensor* bias = run.find(kSumBiasInput)) output.bias = {bias->values<const int32_t>()};
  const Epilogue& epilogue = run.node.epilogue;
  if (!epilogue.rounding) return output;

  const auto& [dtype, qtype, clamp] = *epilogue.rounding;
  const Encoding rounded = qtype ? qtype->at() : Encoding{};
  Encoding own = rounded;
  if (epilogue.table) {
    output.post_ops.table = reinterpret_cast<const uint8_t*>(epilogue.table->entries.data);
    own = epilogue.table->qtype.value_or(QType{}).at();
  }
  if (epilogue.adds_residual) {
    output.post_ops.residual = {.addend = run.input_reals(kResidualInput),
                                .sum = run.output_reals(),
                                .own = own,
                                .clamp = output.clamp};
  }
  output.dtype = dtype;
  output.affine = qtype ? Affine::of(*qtype) : Affine{};
  output.clamp = clamp_in_codes(clamp, rounded);
  return output;
}

Tensor real_bias(const Run& run, float factor, Scratch::Frame& frame) {
  const Tensor& bias = run.input(kBiasInput);
  const std::optional<QType>& qtype = run.node.inputs[kBiasInput].qtype;
  if (!qtype && factor == 1) return {bias.dtype, bias.shape, bias.data};
  Tensor reals = {DType::kFloat32, bias.shape, frame.take<std::byte>(bias.size() * sizeof(float))};
  static const QType kFloat;
  convert(bias, qtype ? *qtype : kFloat, reals, kFloat);
  for (float& x : reals.values<float>()) x *= factor;
  return reals;
}

void Bias::add(const Run& run, float factor, GemmOutput& output, Scratch::Frame& frame) {
  const Tensor* bias = run.find(kBiasInput);
  if (bias == nullptr) return;
  if (!is_integer_) is_integer_ = is_in_accumulator_units(run, factor, output.alpha);
  if (*is_integer_) {
    output.bias = {bias->values<const int32_t>()};
  } else {
    add_as_reals(run, factor, output, frame);
  }
}

void Bias::add_as_reals(const Run& run, float factor, GemmOutput& output, Scratch::Frame& frame) {
  if (run.find(kBiasInput) == nullptr) return;
  output.real_bias = {converted_};
  if (!converted_.empty()) return;
  const Tensor reals = real_bias(run, factor, frame);
  output.real_bias = {reals.values<const float>()};
  const Tensor* constant = run.node.constant_input(kBiasInput);
  if (constant != nullptr && constant->data != reals.data)
    converted_.assign(output.real_bias.values.begin(), output.real_bias.values.end());
}

std::string gemm_kernel_name(const Node& node, const PackedMatrix* packed) {
  const DType left = node.input(0)->dtype;
  const DType right = node.input(kWeightInput)->dtype;
  const Microkernel& unpacked =
      is_code(left) && is_code(right) ? integer_microkernel() : float_microkernel();
  const Microkernel& kernel = packed != nullptr ? *packed->kernel : unpacked;
  const char* width = is_8_bit(left) && is_8_bit(right) ? "int8" : "int16";
  return text(is_integer(kernel) ? width : "float32", "-gemm-", name_of(kernel));
}

}  // namespace quant8::inline ops
