// Each input pixel times the weights gives a patch of the output. The GEMM makes the patches, and
// they are then added up where they overlap. That does no work on the zeros a stride implies.

#include "kernels/conv/col2im.h"
#include "kernels/elementwise/binary.h"
#include "kernels/elementwise/unary.h"
#include "kernels/move/copy.h"
#include "ops/core/checks.h"
#include "ops/core/rewrite.h"
#include "ops/image/sliding.h"
#include "ops/image/volume.h"
#include "ops/linear/epilogue.h"

namespace quant8::inline ops {
namespace {

// Patches are made this many bytes at a time, so that they are still cached when they are added.
constexpr size_t kPatchBytes = size_t{256} << 10;
constexpr size_t kLeastPatches = 48;

class ConvTranspose : public Op {
 public:
  explicit ConvTranspose(AttributeReader& attributes)
      : spreading_(attributes), groups_(attributes.integer("group", 1)) {
    if (groups_ < 1 || groups_ > kMaxTensorBytes) invalid_model("group can't be ", groups_);
  }

  void infer_dtypes(Inference& io) const override { io.require_dtype(kBiasInput, DType::kFloat32); }

  void infer_shapes(Inference& io) const override {
    const ImageShape image = ImageShape::of(*io.node, io.shape());
    const Shape& weights = io.shape(kWeightInput);
    check_weights(weights);
    if (!may_match(image.channels, weights[0]))
      invalid_model("the input has ", image.channels, " channels, but the weights take ",
                    weights[0]);
    const int64_t filters = element_count({weights[1], groups_});
    require_shape(io, kBiasInput, {filters});
    const ImageShape output = {image.batch, filters,
                               spreading_.output_dims(image.spatial, weights.slice(2))};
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
    Window window = spreading_.window(image.spatial, weights.shape.slice(2));
    window.pixel_stride = static_cast<size_t>(run.output().shape.back());
    const size_t groups = depthwise_ ? 1 : packed_.size();
    window.channels = window.pixel_stride / std::max<size_t>(groups, 1);

    const auto batch = static_cast<size_t>(image.batch);
    const size_t size = run.output().size() / batch;
    const Reals output = run.output_reals();
    Scratch::Frame frame(run.scratch);
    auto* buffer = frame.take<float>(output.is_float() ? 0 : size);
    const Tensor bias =
        run.find(kBiasInput) != nullptr ? real_bias(run, 1, frame) : Tensor::scalar(0.0F);
    const Shape pixels = {static_cast<int64_t>(size / window.pixel_stride),
                          static_cast<int64_t>(window.pixel_stride)};
    for (size_t i = 0; i < batch; ++i) {
      float* sums = output.target(i * size, buffer);
      copy_broadcast(bias, {DType::kFloat32, pixels, reinterpret_cast<std::byte*>(sums)});
      for (size_t group = 0; group < groups; ++group)
        add_group(run, i, group, window, sums + group * window.channels);
      apply(run.node.epilogue.clamp, sums, size);
      output.write(i * size, size, sums);
    }
  }

  std::string kernel(const Node& node) const override {
    if (depthwise_) return "float32-depthwise";
    return gemm_kernel_name(node, packed_.empty() ? nullptr : packed_.data());
  }

 private:
  void check_weights(const Shape& weights) const {
    if (weights.size() < 3)
      invalid_model("weights of shape ", describe(weights), " are not filters");
    if (weights[0] != kUnknown && weights[0] % groups_ != 0)
      invalid_model(weights[0], " channels don't divide into ", groups_, " groups");
    const Dims kernel = weights.slice(2);
    if (!std::ranges::equal(kernel, spreading_.kernel_shape().value_or(kernel), may_match))
      invalid_model("kernel_shape differs from the weights' ", describe(weights));
  }

  void pack_depthwise(const Node& node, const Tensor& weights, int64_t taps) {
    const Tensor reals = Tensor::allocate(DType::kFloat32, weights.shape);
    convert(weights.data, encoding_of(node.inputs[kWeightInput]), reals.data, {}, reals.size());
    depthwise_ = Tensor::allocate(DType::kFloat32, {taps, groups_});
    copy_strided(reals.data, {1, taps}, depthwise_->shape, sizeof(float), depthwise_->data);
  }

  // A patch has its channels last, like the image it is added to.
  void pack_weights(const Node& node, const Tensor& weights) {
    packed_.resize(0);
    depthwise_.reset();
    if (weights.size() == 0) return;
    const int64_t filters = weights.shape[1];
    const int64_t taps = element_count(weights.shape.slice(2));
    if (groups_ > 1 && weights.shape[0] == groups_ && filters == 1)
      return pack_depthwise(node, weights, taps);
    const Tensor reordered = Tensor::allocate(weights.dtype, {weights.shape[0], taps, filters});
    copy_strided(weights.data, {filters * taps, 1, taps}, reordered.shape, size_of(weights.dtype),
                 reordered.data);
    const auto columns = static_cast<size_t>(taps * filters);
    const auto depth = static_cast<size_t>(weights.shape[0] / groups_);
    const Affine by_filter = affine_of(node.inputs[kWeightInput]);
    std::vector<float> scales(columns);
    std::vector<int32_t> zero_points(columns);
    for (size_t i = 0; i < columns; ++i) {
      scales[i] = by_filter.scale(i % static_cast<size_t>(filters));
      zero_points[i] = by_filter.zero_point(i % static_cast<size_t>(filters));
    }
    packed_.resize(static_cast<size_t>(groups_));
    for (size_t group = 0; group < packed_.size(); ++group) {
      RightOperand right = RightOperand::of_matrix(reordered.at(group * depth * columns),
                                                   weights.dtype, depth, columns, false);
      right.affine = {{scales}, {zero_points}};
      pack_for(node.input(0)->dtype, right, packed_[group]);
    }
  }

  void add_group(const Run& run, size_t image, size_t group, const Window& window,
                 float* sums) const {
    const size_t pixels = window.y.output * window.x.output;
    const size_t columns = window.taps() * window.channels;
    const size_t band = round_up(kPatchBytes / sizeof(float) / columns + 1, kLeastPatches);
    Scratch::Frame frame(run.scratch);
    auto* patches = frame.take<float>(uint64_t{std::min(band, pixels)} * columns);
    for (size_t first = 0; first < pixels; first += band) {
      const size_t count = std::min(band, pixels - first);
      make_patches(run, image * pixels + first, count, group, patches);
      add_patches(patches, first, count, window, sums);
    }
  }

  void make_patches(const Run& run, size_t first, size_t count, size_t group,
                    float* patches) const {
    const auto channels = static_cast<size_t>(run.input().shape.back());
    if (depthwise_) {
      const Reals pixels = {run.input().at(first * channels), run.input_reals().encoding};
      const auto rows = static_cast<int64_t>(count);
      return combine_reals(
          Arithmetic::kMultiply, {pixels, {rows, 1, groups_}},
          {{depthwise_->data}, depthwise_->shape},
          {{reinterpret_cast<std::byte*>(patches)}, {rows, depthwise_->shape[0], groups_}}, {});
    }
    const size_t depth = channels / packed_.size();
    LeftOperand left = {.data = run.input().at(first * channels + group * depth),
                        .dtype = run.input().dtype,
                        .window = Window::of_matrix(count, depth),
                        .affine = affine_of(run.node.inputs[0])};
    left.window.pixel_stride = channels;
    gemm(left, packed_[group], {.data = patches, .row_stride = packed_[group].columns},
         run.scratch);
  }

  Spreading spreading_;
  int64_t groups_;
  bool is_prepacked_ = false;
  std::vector<PackedMatrix> packed_;  // by group
  std::optional<Tensor> depthwise_;   // taps by channels, where each channel is a group
};

// With groups, axis 1 runs over the filters of one group only.
std::optional<size_t> filter_axis(const Node& node) {
  if (AttributeReader(node.attributes).integer("group", 1) != 1) return std::nullopt;
  return 1;
}

constexpr auto kRows = std::to_array<OpRow>({
    {.name = "ConvTranspose",
     .inputs = {2, 3},
     .data_inputs = 2,
     .takes_only_floats = true,
     .parse = parse_as<ConvTranspose>,
     .expand = expand_volume_conv_transpose,
     .has_kernel = has_planar_window,
     .role = Role::kComputing,
     .weight_axis = filter_axis,
     .layout = to_channels_last,
     .needs_channels_last = true,
     .fuses_clamp = true},
});

}  // namespace

std::span<const OpRow> conv_transpose_ops() { return kRows; }

}  // namespace quant8::inline ops
