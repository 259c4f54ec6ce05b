#include "ops/quantize.h"

#include <cmath>

#include "ops/rewrite.h"

namespace quant8 {
namespace {

constexpr size_t kScale = 1;
constexpr size_t kZeroPoint = 2;

const QType kFloat;

int64_t read_axis(AttributeReader& attributes) { return attributes.integer("axis", 1); }

QType make_qtype(DType dtype, const Tensor& scale, const Tensor* zero_point, int64_t axis,
                 size_t rank) {
  const std::span<const float> scales = scale.values<const float>();
  QType qtype = {dtype, {scales.begin(), scales.end()}, std::vector<int32_t>(scales.size())};
  if (scales.size() != 1) qtype.axis = normalize_axis(axis, rank);
  for (size_t i = 0; zero_point != nullptr && i < scales.size(); ++i) {
    qtype.zero_points[i] = static_cast<int32_t>(zero_point->integer(i));
  }
  return qtype;
}

// QuantizeLinear and DequantizeLinear. With constant parameters they are lowered, and don't run.
class LinearOp : public Op {
 public:
  explicit LinearOp(AttributeReader& attributes) : axis_(read_axis(attributes)) {
    if (attributes.integer("block_size", 0) != 0) unsupported("blocked scales are not supported");
  }

  void infer_shapes(Inference& io) const override {
    io.set_shape(io.shape());
    io.require_rank(kScale, 0, 1);
    const int64_t count = element_count(io.shape(kScale));
    if (io.has(kZeroPoint) && !may_match(count, element_count(io.shape(kZeroPoint)))) {
      invalid_model("its scale and zero point differ in size");
    }
    if (may_match(count, 1)) return;
    const int64_t dim = io.shape()[normalize_axis(axis_, io.rank())];
    if (!may_match(dim, count)) invalid_model("it has ", count, " scales for an axis of ", dim);
  }

 protected:
  QType qtype(DType dtype, const Run& run) const {
    return make_qtype(dtype, run.input(kScale), run.find(kZeroPoint), axis_,
                      run.input().shape.size());
  }

  static void require_float(DType dtype, const char* what) {
    if (dtype != DType::kFloat32)
      unsupported(name_of(dtype), " ", what, " is not supported, only float32");
  }

  static std::optional<DType> read_dtype(AttributeReader& attributes, std::string_view name) {
    const int64_t number = attributes.integer(name, 0);
    if (number == 0) return std::nullopt;
    return dtype_from_onnx(number);
  }

 private:
  int64_t axis_;
};

class QuantizeLinear : public LinearOp {
 public:
  explicit QuantizeLinear(AttributeReader& attributes)
      : LinearOp(attributes), dtype_(read_dtype(attributes, "output_dtype")) {
    attributes.ignore("saturate");  // It is for float8.
    require_float(read_dtype(attributes, "precision").value_or(DType::kFloat32), "precision");
  }

  void infer_dtypes(Inference& io) const override {
    require_float(io.inputs[kScale].dtype, "scale");
    const DType dtype =
        dtype_.value_or(io.has(kZeroPoint) ? io.inputs[kZeroPoint].dtype : DType::kUint8);
    if (!is_code(dtype)) unsupported(name_of(dtype), " codes are not supported");
    io.require_dtype(kZeroPoint, dtype);
    io.outputs[0].dtype = dtype;
  }

  void run(const Run& run) override {
    convert(run.input(), kFloat, run.output(), qtype(run.output().dtype, run));
  }

 private:
  std::optional<DType> dtype_;
};

class DequantizeLinear : public LinearOp {
 public:
  explicit DequantizeLinear(AttributeReader& attributes) : LinearOp(attributes) {
    require_float(read_dtype(attributes, "output_dtype").value_or(DType::kFloat32), "output");
  }

  void infer_dtypes(Inference& io) const override {
    require_float(io.inputs[kScale].dtype, "scale");
    const DType dtype = io.inputs[0].dtype;
    if (!is_code(dtype) && dtype != DType::kInt32)
      unsupported(name_of(dtype), " codes are not supported");
    io.require_dtype(kZeroPoint, dtype);
    io.outputs[0].dtype = DType::kFloat32;
  }

  void run(const Run& run) override {
    convert(run.input(), qtype(run.input().dtype, run), run.output(), kFloat);
  }
};

class Convert : public Op {
 public:
  void run(const Run& run) override {
    const std::optional<QType>& from = run.node.inputs[0].qtype;
    const std::optional<QType>& to = run.node.outputs[0].qtype;
    convert(run.input(), from ? *from : kFloat, run.output(), to ? *to : kFloat);
  }
};

void lower_linear(Graph& graph, Node& node) {
  std::optional<QType> qtype = constant_qtype(node);
  // The fused kernels fold scales into one factor, which a zero or infinite one would spoil.
  const auto is_ordinary = [](float scale) { return std::isnormal(scale); };
  if (!qtype || !std::ranges::all_of(qtype->scales, is_ordinary)) return;
  const bool quantizes = is_quantize_linear(node);
  (quantizes ? node.outputs : node.inputs)[0].qtype = std::move(qtype);
  node.op = quantizes ? kQuantize : kDequantize;
  node.attributes = {};
  graph.keep_inputs(node, 1);
}

constexpr OpRow conversion(std::string_view name) {
  return {.name = name,
          .parse = parse_as<Convert>,
          .layout = any_layout,
          .handles_qtypes = true,
          .is_internal = true};
}

constexpr auto kRows = std::to_array<OpRow>({
    {.name = kDequantizeLinear,
     .since_opset = 10,
     .inputs = {2, 3},
     .parse = parse_as<DequantizeLinear>,
     .lower = lower_linear,
     .handles_qtypes = true},
    {.name = kQuantizeLinear,
     .since_opset = 10,
     .inputs = {2, 3},
     .takes_only_floats = true,
     .parse = parse_as<QuantizeLinear>,
     .lower = lower_linear,
     .handles_qtypes = true},
    conversion(kDequantize),
    conversion(kQuantize),
    conversion(kRequantize),
});

}  // namespace

std::optional<QType> constant_qtype(const Node& node) {
  if (!is_quantize_linear(node) && !is_dequantize_linear(node)) return std::nullopt;
  const Tensor* scale = node.constant_input(kScale);
  const Tensor* zero_point = node.constant_input(kZeroPoint);
  if (scale == nullptr || (zero_point == nullptr && node.input(kZeroPoint) != nullptr))
    return std::nullopt;
  if (zero_point != nullptr && zero_point->size() != scale->size()) return std::nullopt;
  // Only a known axis has been checked against the number of scales.
  const std::optional<Shape>& shape = node.input(0)->shape;
  if (scale->size() != 1 && !shape) return std::nullopt;
  AttributeReader attributes(node.attributes);
  const DType dtype = (is_quantize_linear(node) ? node.output() : node.input(0))->dtype;
  QType qtype =
      make_qtype(dtype, *scale, zero_point, read_axis(attributes), shape.value_or(Shape{}).size());
  if (qtype.axis && ((*shape)[*qtype.axis] == kUnknown || qtype.scales.empty()))
    return std::nullopt;
  return qtype;
}

Port find_codes(Value& value) {
  if (value.producer != nullptr) {
    if (std::optional<QType> qtype = constant_qtype(*value.producer)) {
      return {is_quantize_linear(*value.producer) ? &value : value.producer->input(0),
              std::move(qtype)};
    }
  }
  for (Node* reader : value.readers) {
    std::optional<QType> qtype = constant_qtype(*reader);
    if (!qtype || reader->input(0) != &value) continue;
    return {is_quantize_linear(*reader) ? reader->output() : &value, std::move(qtype)};
  }
  return {&value};
}

std::span<const OpRow> quantize_ops() { return kRows; }

}  // namespace quant8
