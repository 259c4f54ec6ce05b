#include "kernels/elementwise/binary.h"
#include "ops/core/table.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/matrix_product.h"
#include "ops/linear/product_upgrade.h"

namespace quant8::inline ops {
namespace {

// MatMul, and Gemm, which adds transposes, factors and a bias.
class MatMul : public Op {
 public:
  void infer_shapes(Inference& io) const override {
    io.set_shape(shape_of(io.shape(0), io.shape(1)).output);
  }

  PackedInputs prepare(const Node& node) override {
    product_.emplace(node.input(0)->dtype, MatrixProduct::Overflow::kUseFloats);
    const Tensor* weights = node.constant_input(kWeightInput);
    const bool is_packed = weights != nullptr && product_->prepack(right(node, *weights));
    return PackedInputs().set(kWeightInput, is_packed);
  }

  // Only fusion gives a MatMul a bias.
  void run(const Run& run) override {
    Scratch::Frame frame(run.scratch);
    GemmOutput output = gemm_output(run, columns(run));
    bias_.add(run, 1, output, frame);
    multiply(run, output);
  }

  std::string kernel(const Node& node) const override {
    return gemm_kernel_name(node, product_->prepacked());
  }

 protected:
  ProductShape shape_of(const Shape& a, const Shape& b) const {
    return product_shape(a, b, ErrorCode::kInvalidModel, transposes_a_, transposes_b_);
  }

  size_t columns(const Run& run) const {
    return static_cast<size_t>(shape_of(run.input(0).shape, run.input(1).shape).columns);
  }

  Factor right(const Node& node, const Tensor& tensor) const {
    return Factor::of(tensor, affine_of(node.inputs[kWeightInput]), transposes_b_);
  }

  void multiply(const Run& run, const GemmOutput& output) {
    Scratch::Frame frame(run.scratch);
    Factor left = Factor::of(run.input(0), left_affine(run, frame), transposes_a_);
    if (const Tensor* scale = run.find(kLeftScaleInput)) left.scales.batch = batch_of(scale->shape);
    if (const Tensor* zero_point = run.find(kLeftZeroPointInput))
      left.zero_points.batch = batch_of(zero_point->shape);
    product_->run(left, right(run.node, run.input(kWeightInput)), output, run.scratch);
  }

  bool transposes_a_ = false;
  bool transposes_b_ = false;
  Bias bias_;

 private:
  std::optional<MatrixProduct> product_;
};

class Gemm : public MatMul {
 public:
  explicit Gemm(AttributeReader& attributes)
      : alpha_(attributes.real("alpha", 1)), beta_(attributes.real("beta", 1)) {
    transposes_a_ = attributes.flag("transA");
    transposes_b_ = attributes.flag("transB");
  }

  void infer_dtypes(Inference& io) const override { io.require_dtype(kBiasInput, DType::kFloat32); }

  void infer_shapes(Inference& io) const override {
    io.require_rank(0, 2, 2);
    io.require_rank(1, 2, 2);
    MatMul::infer_shapes(io);
    if (!io.has(kBiasInput)) return;
    const Shape& output = *io.outputs[0].shape;
    const std::optional<Shape> joint = broadcast(output, io.shape(kBiasInput));
    if (!joint || !std::ranges::equal(*joint, output, may_match)) {
      invalid_model("a bias of shape ", describe(io.shape(kBiasInput)), " doesn't broadcast to ",
                    describe(output));
    }
  }

  void run(const Run& run) override {
    Scratch::Frame frame(run.scratch);
    GemmOutput output = gemm_output(run, columns(run));
    output.alpha = alpha_;
    const Tensor* bias = run.find(kBiasInput);
    if (bias == nullptr || bias->shape.size() < 2 || bias->shape[0] == 1) {
      bias_.add(run, beta_, output, frame);
      return multiply(run, output);
    }
    // A bias that varies by row is added afterwards.
    const Shape& shape = run.output().shape;
    auto* products = frame.take<std::byte>(byte_size(DType::kFloat32, shape));
    multiply(run, {.data = products, .row_stride = output.row_stride, .alpha = alpha_});
    combine_reals(Arithmetic::kAdd, {{products}, shape},
                  {{real_bias(run, beta_, frame).data}, bias->shape}, {run.output_reals(), shape},
                  run.node.epilogue.clamp);
  }

 private:
  float alpha_;
  float beta_;
};

// Which inputs hold an operand and its parameters.
struct OperandInputs {
  size_t codes;
  size_t scale;
  size_t zero_point;
};

constexpr size_t kNone = kAnyNumber;

// MatMulInteger and QLinearMatMul, whose parameters are inputs and may change from run to run.
class IntegerMatMul : public Op {
 public:
  IntegerMatMul(OperandInputs a, OperandInputs b, OperandInputs output)
      : a_(a), b_(b), output_(output) {}

  void infer_dtypes(Inference& io) const override {
    for (const OperandInputs& operand : {a_, b_}) {
      require_8_bit(io.inputs[operand.codes].dtype);
      io.require_dtype(operand.zero_point, io.inputs[operand.codes].dtype);
      io.require_dtype(operand.scale, DType::kFloat32);
    }
    io.require_dtype(output_.scale, DType::kFloat32);
    io.outputs[0].dtype = DType::kInt32;
    if (!writes_int32()) io.outputs[0].dtype = require_8_bit(io.inputs[output_.zero_point].dtype);
  }

  void infer_shapes(Inference& io) const override {
    const ProductShape shape =
        product_shape(io.shape(a_.codes), io.shape(b_.codes), ErrorCode::kInvalidModel);
    for (const size_t i : {a_.scale, a_.zero_point})
      check_parameter(io, i, shape.batch, {shape.rows, 1});
    for (const size_t i : {b_.scale, b_.zero_point})
      check_parameter(io, i, shape.batch, {1, shape.columns});
    for (const size_t i : {output_.scale, output_.zero_point})
      check_parameter(io, i, {}, {shape.rows, 1});
    io.set_shape(shape.output);
  }

  PackedInputs prepare(const Node& node) override {
    product_.emplace(node.input(a_.codes)->dtype, writes_int32()
                                                      ? MatrixProduct::Overflow::kWrap
                                                      : MatrixProduct::Overflow::kUseFloats);
    const auto is_fixed = [&](size_t i) {
      return node.input(i) == nullptr || node.constant_input(i) != nullptr;
    };
    // Without A's rank, inference hasn't checked B's parameters yet.
    if (!is_fixed(b_.codes) || !is_fixed(b_.scale) || !is_fixed(b_.zero_point) ||
        !node.output()->shape)
      return {};
    Scratch scratch;
    Scratch::Frame frame(scratch);
    const Factor b = factor(node.constant_input(b_.codes), node.constant_input(b_.scale),
                            node.constant_input(b_.zero_point), frame);
    return PackedInputs().set(b_.codes, product_->prepack(b));
  }

  void run(const Run& run) override {
    Scratch::Frame frame(run.scratch);
    const auto read = [&](const OperandInputs& operand) {
      return factor(run.find(operand.codes), run.find(operand.scale), run.find(operand.zero_point),
                    frame);
    };
    const Factor b = read(b_);
    const Factor y = read(output_);
    const GemmOutput output = {
        .data = run.output().data,
        .dtype = run.output().dtype,
        .row_stride = b.tensor->shape.size() == 1 ? 1 : static_cast<size_t>(b.tensor->shape.back()),
        .affine = {{y.scales.values}, {y.zero_points.values}}};
    product_->run(read(a_), b, output, run.scratch);
  }

  std::string kernel(const Node& /*node*/) const override {
    const PackedMatrix* packed = product_->prepacked();
    const Microkernel& kernel = packed != nullptr ? *packed->kernel : integer_microkernel();
    return text(is_integer(kernel) ? "int8" : "float32", "-gemm-", name_of(kernel));
  }

 private:
  bool writes_int32() const { return output_.zero_point == kNone; }

  // A parameter is one value, a vector, or shaped like `matrix` with a batch in front.
  static void check_parameter(const Inference& io, size_t i, const Shape& batch,
                              const Shape& matrix) {
    if (!io.has(i) || !is_known(io.shape(i))) return;
    const Shape& given = io.shape(i);
    Shape expected = given.size() == 1 ? Shape{matrix[0] == 1 ? matrix[1] : matrix[0]} : batch;
    if (given.size() != 1) expected.append(matrix);
    const std::optional<Shape> joint = broadcast(given, expected);
    if (joint && std::ranges::equal(*joint, expected, may_match)) return;
    invalid_model("a scale or zero point of shape ", describe(given), " doesn't broadcast to ",
                  describe(expected));
  }

  static Factor factor(const Tensor* codes, const Tensor* scale, const Tensor* zero_point,
                       Scratch::Frame& frame) {
    Factor result = {.tensor = codes};
    if (scale != nullptr) result.scales = {scale->values<const float>(), batch_of(scale->shape)};
    if (zero_point != nullptr)
      result.zero_points = {widened(zero_point, frame), batch_of(zero_point->shape)};
    return result;
  }

  OperandInputs a_;
  OperandInputs b_;
  OperandInputs output_;
  std::optional<MatrixProduct> product_;
};

std::unique_ptr<Op> parse_matmul_integer(AttributeReader& /*attributes*/) {
  return std::make_unique<IntegerMatMul>(OperandInputs{0, kNone, 2}, OperandInputs{1, kNone, 3},
                                         OperandInputs{kNone, kNone, kNone});
}

std::unique_ptr<Op> parse_qlinear_matmul(AttributeReader& /*attributes*/) {
  return std::make_unique<IntegerMatMul>(OperandInputs{0, 1, 2}, OperandInputs{3, 4, 5},
                                         OperandInputs{kNone, 6, 7});
}

std::optional<size_t> matmul_weight_axis(const Node& node) {
  const std::optional<Shape>& shape = node.input(kWeightInput)->shape;
  if (!shape || shape->size() < 2) return std::nullopt;
  return shape->size() - 1;
}

std::optional<size_t> gemm_weight_axis(const Node& node) {
  return AttributeReader(node.attributes).flag("transB") ? 0 : 1;
}

constexpr auto kRows = std::to_array<OpRow>({
    {.name = "Gemm",
     .inputs = {2, 3},
     .data_inputs = 2,
     .takes_only_floats = true,
     .parse = parse_as<Gemm>,
     .upgrade = upgrade_product,
     .role = Role::kComputing,
     .weight_axis = gemm_weight_axis,
     .product_factor =
         [](const Node& node) { return AttributeReader(node.attributes).real("alpha", 1); },
     .fuses_clamp = true},
    {.name = "MatMul",
     .inputs = {2, 2},
     .data_inputs = 2,
     .takes_only_floats = true,
     .parse = parse_as<MatMul>,
     .upgrade = upgrade_product,
     .role = Role::kComputing,
     .weight_axis = matmul_weight_axis,
     .fuses_clamp = true},
    {.name = "MatMulInteger",
     .since_opset = 10,
     .inputs = {2, 4},
     .parse = parse_matmul_integer,
     .handles_qtypes = true},
    {.name = "QLinearMatMul",
     .since_opset = 10,
     .inputs = {8, 8},
     .parse = parse_qlinear_matmul,
     .handles_qtypes = true},
});

}  // namespace

std::span<const OpRow> matmul_ops() { return kRows; }

}  // namespace quant8::inline ops
