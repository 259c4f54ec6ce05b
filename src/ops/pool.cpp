#include "kernels/pool.h"

#include "ops/rewrite.h"
#include "ops/sliding.h"

namespace quant8 {
namespace {

class Pool : public Op {
 public:
  explicit Pool(AttributeReader& attributes) : sliding_(attributes, attributes.flag("ceil_mode")) {
    if (!sliding_.kernel_shape()) invalid_model("attribute 'kernel_shape' is missing");
  }

  void infer_shapes(Inference& io) const override {
    ImageShape image = ImageShape::of(*io.node, io.shape());
    image.spatial = sliding_.output_dims(image, *sliding_.kernel_shape());
    io.set_shape(image.to_shape(*io.node));
  }

  void run(const Run& run) final {
    const ImageShape image = ImageShape::of(run.node, run.input().shape);
    const Window window = sliding_.window(image, *sliding_.kernel_shape());
    const auto batch = static_cast<size_t>(image.batch);
    Reals source = run.input_reals();
    Reals target = run.output_reals();
    for (size_t i = 0; i < batch; ++i) {
      pool_image(source, window, target, run.scratch);
      source.data = source.at(run.input().size() / batch);
      target.data = target.at(run.output().size() / batch);
    }
  }

 private:
  virtual void pool_image(const Reals& source, const Window& window, const Reals& target,
                          Scratch& scratch) const = 0;

  Sliding sliding_;
};

class MaxPool : public Pool {
 public:
  explicit MaxPool(AttributeReader& attributes) : Pool(attributes) {
    attributes.ignore("storage_order");  // It orders the indices output.
  }

  void infer_dtypes(Inference& io) const override {
    const DType dtype = io.inputs[0].dtype;
    if (dtype != DType::kFloat32 && !is_code(dtype))
      unsupported(name_of(dtype), " input is not supported");
  }

 private:
  void pool_image(const Reals& source, const Window& window, const Reals& target,
                  Scratch& /*scratch*/) const override {
    max_pool(source.data, source.encoding.dtype, window, target.data);
  }
};

class AveragePool : public Pool {
 public:
  explicit AveragePool(AttributeReader& attributes)
      : Pool(attributes), counts_padding_(attributes.flag("count_include_pad")) {}

 private:
  void pool_image(const Reals& source, const Window& window, const Reals& target,
                  Scratch& scratch) const override {
    average_pool(source, window, counts_padding_, target, scratch);
  }

  bool counts_padding_;
};

constexpr auto kRows = std::to_array<OpRow>({
    {.name = "AveragePool",
     .takes_only_floats = true,
     .parse = parse_as<AveragePool>,
     .role = Role::kComputing,
     .layout = to_channels_last,
     .needs_channels_last = true},
    {.name = "MaxPool",
     .parse = parse_as<MaxPool>,
     .upgrade = [](Graph& graph, Node& node) { drop_extra_outputs(graph, node, "indices"); },
     .role = Role::kPassThrough,
     .layout = to_channels_last,
     .needs_channels_last = true,
     .compares_codes = true},
});

}  // namespace

std::span<const OpRow> pool_ops() { return kRows; }

}  // namespace quant8
