#include "kernels/depthwise.h"
#include "ops/finish.h"
#include "ops/rewrite.h"
#include "ops/sliding.h"

namespace quant8 {
namespace {

class Conv : public Op {
 public:
  explicit Conv(AttributeReader& attributes)
      : sliding_(attributes, false), groups_(attributes.integer("group", 1)) {
    if (groups_ < 1 || groups_ > kMaxTensorBytes) invalid_model("group can't be ", groups_);
  }

  void infer_dtypes(Inference& io) const override { io.require_dtype(kBiasInput, DType::kFloat32); }

  void infer_shapes(Inference& io) const override {
    const ImageShape image = ImageShape::of(*io.node, io.shape());
    const Shape& weights = io.shape(kWeightInput);
    check_weights(weights);
    if (weights[1] != kUnknown && !may_match(image.channels, weights[1] * groups_)) {
      invalid_model("the input has ", image.channels, " channels, but the weights take ",
                    weights[1] * groups_);
    }
    if (io.has(kBiasInput) &&
        (io.rank(kBiasInput) != 1 || !may_match(io.shape(kBiasInput)[0], weights[0]))) {
      invalid_model("a bias of shape ", describe(io.shape(kBiasInput)), " doesn't fit ", weights[0],
                    " filters");
    }
    const ImageShape output = {image.batch, weights[0],
                               sliding_.output_dims(image, weights.slice(2))};
    io.set_shape(output.to_shape(*io.node));
  }

  PackedInputs prepare(const Node& node) override {
    const Tensor* weights = node.constant_input(kWeightInput);
    if (weights == nullptr) return {};
    check_weights(weights->shape);
    pack_weights(node, *weights);
    is_prepacked_ = true;
    return PackedInputs().set(kWeightInput);
  }

  void run(const Run& run) override {
    const Tensor& weights = run.input(kWeightInput);
    if (!is_prepacked_) pack_weights(run.node, weights);
    const ImageShape image = ImageShape::of(run.node, run.input().shape);
    const auto filters = static_cast<size_t>(weights.shape[0]);
    LeftOperand left = {.dtype = run.input().dtype,
                        .window = sliding_.window(image, weights.shape.slice(2)),
                        .affine = affine_of(run.node.inputs[0])};
    GemmOutput output = gemm_output(run, filters);
    Scratch::Frame frame(run.scratch);
    if (!depthwise_) {
      add_bias(run, 1, output, frame);
      left.window.channels /= packed_.size();
    } else if (run.find(kBiasInput) != nullptr) {
      output.real_bias = {real_bias(run, 1, frame).values<const float>()};
    }

    const auto batch = static_cast<size_t>(image.batch);
    for (size_t i = 0; i < batch; ++i) {
      const size_t input_offset = i * (run.input().size() / batch);
      const size_t output_offset = i * (run.output().size() / batch);
      left.data = run.input().at(input_offset);
      output.data = run.output().at(output_offset);
      if (depthwise_) depthwise(left, *depthwise_, output, run.scratch);
      for (size_t group = 0; group < packed_.size(); ++group) {
        const size_t columns = packed_[group].columns;
        GemmOutput part = output;
        part.data = run.output().at(output_offset + group * columns);
        part.bias = columns_of(output.bias, group * columns, columns);
        part.real_bias = columns_of(output.real_bias, group * columns, columns);
        left.data = run.input().at(input_offset + group * left.window.channels);
        gemm(left, packed_[group], part, run.scratch);
      }
    }
  }

  std::string kernel(const Node& node) const override {
    if (!depthwise_) return gemm_kernel_name(node, packed_.empty() ? nullptr : packed_.data());
    const DType dtype = node.input(0)->dtype;
    return text(is_code(dtype) ? text("int", 8 * size_of(dtype)) : "float32", "-depthwise");
  }

 private:
  void check_weights(const Shape& weights) const {
    if (weights.size() < 3)
      invalid_model("weights of shape ", describe(weights), " are not filters");
    if (weights[0] != kUnknown && weights[0] % groups_ != 0) {
      invalid_model(weights[0], " filters don't divide into ", groups_, " groups");
    }
    const Dims kernel = weights.slice(2);
    if (!std::ranges::equal(kernel, sliding_.kernel_shape().value_or(kernel), may_match)) {
      invalid_model("kernel_shape differs from the weights' ", describe(weights));
    }
  }

  void pack_weights(const Node& node, const Tensor& weights) {
    const Shape& shape = weights.shape;
    const size_t taps = extent(shape, 2, shape.size());
    const auto channels = static_cast<size_t>(shape[1]);
    const Affine affine = affine_of(node.inputs[kWeightInput]);
    RightOperand right = {.data = weights.data,
                          .dtype = weights.dtype,
                          .columns = static_cast<size_t>(shape[0]),
                          .column_stride = channels * taps,
                          .channels = channels,
                          .channel_stride = taps,
                          .taps = taps,
                          .segment_taps = taps_per_segment(sliding_.last_axis(shape.slice(2))),
                          .affine = affine};
    depthwise_.reset();
    packed_.resize(0);
    if (right.columns == 0 || taps == 0) return;
    if (groups_ > 1 && shape[0] == groups_ && channels == 1) {
      depthwise_ = pack_depthwise(right);
      return;
    }
    packed_.resize(static_cast<size_t>(groups_));
    right.columns /= packed_.size();
    for (size_t group = 0; group < packed_.size(); ++group) {
      const size_t first = group * right.columns;
      right.data = weights.at(first * right.column_stride);
      right.affine = {columns_of(affine.scales, first, right.columns),
                      columns_of(affine.zero_points, first, right.columns)};
      pack_for(node.input(0)->dtype, right, packed_[group]);
    }
  }

  Sliding sliding_;
  int64_t groups_;
  bool is_prepacked_ = false;
  std::vector<PackedMatrix> packed_;  // by group
  std::optional<PackedDepthwise> depthwise_;
};

constexpr auto kRows = std::to_array<OpRow>({
    {.name = "Conv",
     .inputs = {2, 3},
     .data_inputs = 2,
     .takes_only_floats = true,
     .parse = parse_as<Conv>,
     .role = Role::kComputing,
     .weight_axis = [](const Node&) { return std::optional<size_t>(0); },
     .layout = to_channels_last,
     .needs_channels_last = true,
     .fuses_clamp = true},
});

}  // namespace

std::span<const OpRow> conv_ops() { return kRows; }

}  // namespace quant8
