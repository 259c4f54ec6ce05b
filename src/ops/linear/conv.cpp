#include <cstring>

#include "kernels/conv/depthwise.h"
#include "ops/core/rewrite.h"
#include "ops/image/sliding.h"
#include "ops/image/volume.h"
#include "ops/linear/epilogue.h"

namespace quant8::inline ops {
namespace {

// What Conv and ConvInteger share.
class Convolution : public Op {
 public:
  explicit Convolution(AttributeReader& attributes)
      : sliding_(attributes, false), groups_(attributes.integer("group", 1)) {
    if (groups_ < 1 || groups_ > kMaxTensorBytes) invalid_model("group can't be ", groups_);
  }

  void infer_shapes(Inference& io) const override {
    const ImageShape image = ImageShape::of(*io.node, io.shape());
    const Shape& weights = io.shape(kWeightInput);
    check_weights(weights);
    if (weights[1] != kUnknown && !may_match(image.channels, weights[1] * groups_)) {
      invalid_model("the input has ", image.channels, " channels, but the weights take ",
                    weights[1] * groups_);
    }
    const ImageShape output = {image.batch, weights[0],
                               sliding_.output_dims(image, weights.slice(2))};
    io.set_shape(output.to_shape(*io.node));
  }

  std::string kernel(const Node& node) const override {
    if (!depthwise_) return gemm_kernel_name(node, packed_.empty() ? nullptr : packed_.data());
    const DType dtype = node.input(0)->dtype;
    return text(is_code(dtype) ? text("int", 8 * size_of(dtype)) : "float32", "-depthwise");
  }

 protected:
  // `affine` has one scale, or one for each image.
  void convolve(const Run& run, const Affine& affine, GemmOutput output) const {
    const ImageShape image = ImageShape::of(run.node, run.input().shape);
    LeftOperand left = {.dtype = run.input().dtype,
                        .window = sliding_.window(image, run.input(kWeightInput).shape.slice(2)),
                        .affine = affine};
    if (!depthwise_) left.window.channels /= packed_.size();

    const std::optional<Epilogue::Place>& place = run.node.epilogue.place;
    const size_t first_channel = place ? place->first_channel : 0;
    const auto batch = static_cast<size_t>(image.batch);
    for (size_t i = 0; i < batch; ++i) {
      const size_t input_offset = i * (run.input().size() / batch);
      const size_t output_offset = i * (run.output().size() / batch) + first_channel;
      left.data = run.input().at(input_offset);
      output.data = run.output().at(output_offset);
      left.affine.scales = columns_of(affine.scales, i, 1);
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

  // A line's taps are taken four at a time, so with 2 or 5 much of the work would be on zeros.
  bool suits_winograd(const Shape& weights) const {
    if (sliding_.has_stride()) return false;
    if (weights.size() == 3) return weights[1] % 8 == 0 && weights[2] > 2 && weights[2] != 5;
    return weights.slice(2) == Dims{3, 3} && !sliding_.has_dilation();
  }

  void pack_weights(const Node& node, const Tensor& weights, const Affine& affine) {
    check_weights(weights.shape);
    const bool keeps_sums = node.output()->dtype == DType::kInt32;
    const Shape& shape = weights.shape;
    const size_t taps = extent(shape, 2, shape.size());
    const auto channels = static_cast<size_t>(shape[1]);
    RightOperand right = {.data = weights.data,
                          .dtype = weights.dtype,
                          .columns = static_cast<size_t>(shape[0]),
                          .column_stride = channels * taps,
                          .channels = channels,
                          .channel_stride = taps,
                          .taps = taps,
                          .segment_taps = taps_per_segment(sliding_.last_axis(shape.slice(2))),
                          .suits_winograd = suits_winograd(shape),
                          .affine = affine};
    depthwise_.reset();
    packed_.resize(0);
    if (right.columns == 0 || taps == 0) return;
    if (groups_ > 1 && shape[0] == groups_ && channels == 1 && !keeps_sums) {
      depthwise_ =
          pack_depthwise(node.input(0)->dtype, right, sliding_.last_axis(shape.slice(2)).taps);
      return;
    }
    packed_.resize(static_cast<size_t>(groups_));
    right.columns /= packed_.size();
    for (size_t group = 0; group < packed_.size(); ++group) {
      const size_t first = group * right.columns;
      right.data = weights.at(first * right.column_stride);
      right.affine = {columns_of(affine.scales, first, right.columns),
                      columns_of(affine.zero_points, first, right.columns)};
      if (keeps_sums) {
        pack_codes(node.input(0)->dtype, right, packed_[group]);
      } else {
        pack_for(node.input(0)->dtype, right, packed_[group]);
      }
    }
  }

  bool is_depthwise() const { return depthwise_.has_value(); }

  bool is_prepacked_ = false;

 private:
  Sliding sliding_;
  int64_t groups_;
  std::vector<PackedMatrix> packed_;  // by group
  std::optional<PackedDepthwise> depthwise_;
};

class Conv : public Convolution {
 public:
  using Convolution::Convolution;

  void infer_dtypes(Inference& io) const override { io.require_dtype(kBiasInput, DType::kFloat32); }

  void infer_shapes(Inference& io) const override {
    Convolution::infer_shapes(io);
    const int64_t filters = io.shape(kWeightInput)[0];
    if (io.has(kBiasInput) &&
        (io.rank(kBiasInput) != 1 || !may_match(io.shape(kBiasInput)[0], filters))) {
      invalid_model("a bias of shape ", describe(io.shape(kBiasInput)), " doesn't fit ", filters,
                    " filters");
    }
    const std::optional<Epilogue::Place>& place = io.node->epilogue.place;
    if (!place) return;
    Shape& whole = *io.outputs[0].shape;
    whole[whole.size() - 1] = static_cast<int64_t>(place->channels);
    if (io.has(kJoinedInput) && !std::ranges::equal(whole, io.shape(kJoinedInput), may_match))
      invalid_model("its output is joined to a tensor of another size");
  }

  PackedInputs prepare(const Node& node) override {
    const Tensor* weights = node.constant_input(kWeightInput);
    is_prepacked_ = weights != nullptr;
    if (is_prepacked_) pack_weights(node, *weights, affine_of(node.inputs[kWeightInput]));
    return PackedInputs().set(kWeightInput, is_prepacked_);
  }

  void run(const Run& run) override {
    const Tensor& weights = run.input(kWeightInput);
    if (!is_prepacked_) pack_weights(run.node, weights, affine_of(run.node.inputs[kWeightInput]));
    GemmOutput output = gemm_output(run, static_cast<size_t>(run.output().shape.back()));
    const Tensor* joined = run.find(kJoinedInput);
    if (joined != nullptr && joined->data != output.data)
      std::memcpy(output.data, joined->data, joined->byte_size());
    Scratch::Frame frame(run.scratch);
    if (is_depthwise()) {
      bias_.add_as_reals(run, 1, output, frame);
    } else {
      bias_.add(run, 1, output, frame);
    }
    convolve(run, left_affine(run, frame), output);
  }

 private:
  Bias bias_;
};

class ConvInteger : public Convolution {
 public:
  using Convolution::Convolution;

  void infer_dtypes(Inference& io) const override {
    for (const size_t i : {0, 1}) io.require_dtype(i + 2, require_8_bit(io.inputs[i].dtype));
    io.outputs[0].dtype = DType::kInt32;
  }

  void infer_shapes(Inference& io) const override {
    Convolution::infer_shapes(io);
    io.require_single(kImageZeroPoint);
    if (!io.has(kWeightZeroPoint)) return;
    const int64_t count = element_count(io.shape(kWeightZeroPoint));
    const int64_t filters = io.shape(kWeightInput)[0];
    if (count != 1 && !may_match(count, filters)) {
      invalid_model("it has ", count, " zero points for ", filters, " filters");
    }
  }

  PackedInputs prepare(const Node& node) override {
    const Tensor* weights = node.constant_input(kWeightInput);
    const Tensor* zero_points = node.constant_input(kWeightZeroPoint);
    // Without an output shape, inference hasn't checked the zero points yet.
    is_prepacked_ = weights != nullptr && node.output()->shape &&
                    (zero_points != nullptr || node.input(kWeightZeroPoint) == nullptr);
    Scratch scratch;
    Scratch::Frame frame(scratch);
    if (is_prepacked_) pack_weights(node, *weights, {{}, {widened(zero_points, frame)}});
    return PackedInputs().set(kWeightInput, is_prepacked_);
  }

  void run(const Run& run) override {
    Scratch::Frame frame(run.scratch);
    const Tensor& weights = run.input(kWeightInput);
    if (!is_prepacked_)
      pack_weights(run.node, weights, {{}, {widened(run.find(kWeightZeroPoint), frame)}});
    convolve(run, {{}, {widened(run.find(kImageZeroPoint), frame)}},
             gemm_output(run, static_cast<size_t>(weights.shape[0])));
  }

 private:
  static constexpr size_t kImageZeroPoint = 2;
  static constexpr size_t kWeightZeroPoint = 3;
};

constexpr auto kRows = std::to_array<OpRow>({
    {.name = "Conv",
     .inputs = {2, 3},
     .data_inputs = 2,
     .takes_only_floats = true,
     .parse = parse_as<Conv>,
     .expand = expand_volume_conv,
     .has_kernel = has_planar_window,
     .role = Role::kComputing,
     .weight_axis = [](const Node&) { return std::optional<size_t>(0); },
     .layout = to_channels_last,
     .needs_channels_last = true,
     .fuses_clamp = true},
    {.name = "ConvInteger",
     .since_opset = 10,
     .inputs = {2, 4},
     .parse = parse_as<ConvInteger>,
     .expand = expand_volume_conv,
     .has_kernel = has_planar_window,
     .layout = to_channels_last,
     .needs_channels_last = true,
     .handles_qtypes = true},
});

}  // namespace

std::span<const OpRow> conv_ops() { return kRows; }

}  // namespace quant8::inline ops
