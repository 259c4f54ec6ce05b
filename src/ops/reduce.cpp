#include "kernels/reduce.h"

#include "ops/rewrite.h"
#include "ops/sliding.h"

namespace quant8 {
namespace {

constexpr size_t kAxes = 1;

class Reduce : public Op {
 public:
  Reduce(AttributeReader& attributes, Reduction reduction)
      : reduction_(reduction),
        keeps_dims_(attributes.flag("keepdims", true)),
        skips_without_axes_(attributes.flag("noop_with_empty_axes")) {}

  Dims axes(const Tensor* given, size_t rank) const {
    if (given != nullptr && given->size() > 0) return normalize_axes(given->to_dims(), rank);
    return identity_permutation(skips_without_axes_ ? 0 : rank);
  }

  bool keeps_dims() const { return keeps_dims_; }

  void infer_shapes(Inference& io) const override {
    if (io.awaits(kAxes)) {
      if (keeps_dims_) io.set_rank(io.rank());
      return;
    }
    const Dims reduced = axes(io.data(kAxes), io.rank());
    Shape shape;
    for (int64_t axis = 0; axis < std::ssize(io.shape()); ++axis) {
      if (!reduced.contains(axis)) {
        shape.push_back(io.shape()[axis]);
      } else if (keeps_dims_) {
        shape.push_back(1);
      }
    }
    io.set_shape(shape);
  }

  void run(const Run& run) override {
    const Shape& shape = run.input().shape;
    reduce(reduction_, run.input_reals(), shape, axes(run.find(kAxes), shape.size()),
           run.output_reals(), run.scratch);
  }

 private:
  Reduction reduction_;
  bool keeps_dims_;
  bool skips_without_axes_;
};

std::optional<Layouts> reduce_layout(Graph& graph, Node& node, const Permutation& held) {
  if (node.input(kAxes) != nullptr && node.constant_input(kAxes) == nullptr) return std::nullopt;
  AttributeReader attributes(node.attributes);
  const Reduce op(attributes, Reduction::kSum);
  const Dims axes = op.axes(node.constant_input(kAxes), held.size());
  set_constant_input(graph, node, kAxes, "axes", axes_in_layout(axes, held));
  return Layouts{held, op.keeps_dims() ? held : layout_without(held, axes)};
}

class GlobalPool : public Op {
 public:
  explicit GlobalPool(Reduction reduction) : reduction_(reduction) {}

  void infer_shapes(Inference& io) const override {
    ImageShape image = ImageShape::of(*io.node, io.shape());
    image.spatial = Dims::filled(image.spatial.size(), 1);
    io.set_shape(image.to_shape(*io.node));
  }

  void run(const Run& run) override {
    const Shape& shape = run.input().shape;
    const Dims axes = ImageShape::of(run.node, identity_permutation(shape.size())).spatial;
    reduce(reduction_, run.input_reals(), shape, axes, run.output_reals(), run.scratch);
  }

 private:
  Reduction reduction_;
};

class Softmax : public Op {
 public:
  explicit Softmax(AttributeReader& attributes) : axis_(attributes.integer("axis", -1)) {}

  void infer_shapes(Inference& io) const override {
    normalize_axis(axis_, io.rank());
    io.set_shape(io.shape());
  }

  void run(const Run& run) override {
    const Shape& shape = run.input().shape;
    softmax(run.input_reals(), shape, normalize_axis(axis_, shape.size()), run.output_reals(),
            run.scratch);
  }

 private:
  int64_t axis_;
};

// Before opset 13, Softmax normalized all axes from `axis` on together.
void upgrade_softmax(Graph& graph, Node& node) {
  if (graph.opset >= 13) return;
  const int64_t axis = AttributeReader(node.attributes).integer("axis", 1);
  node.attributes.set("axis", axis);
  Value* input = node.input(0);
  if (axis == -1) return;
  if (input->shape) {
    const Shape later = input->shape->slice(normalize_axis(axis, input->shape->size()) + 1);
    if (element_count(later) == 1) return;
  }
  Value* output = node.output();
  Value* shape = graph.add_value(output->name + "_shape");
  Value* rows = graph.add_value(output->name + "_rows");
  Value* normalized = graph.add_value(output->name + "_normalized");
  graph.add_before(node, "Shape", {{input}}, {shape});
  graph.add_before(node, "Flatten", {{input}}, {rows}).attributes.set("axis", axis);
  graph.set_input(node, 0, {rows});
  graph.set_output(node, 0, {normalized});
  node.attributes.set("axis", int64_t{1});
  graph.add_after(node, "Reshape", {{normalized}, {shape}}, {output})
      .attributes.set("allowzero", int64_t{1});
}

template <Reduction R, int64_t AxesInputSince = 18>
constexpr OpRow reduction(std::string_view name) {
  return {.name = name,
          .inputs = {1, 2},
          .takes_only_floats = true,
          .parse = [](AttributeReader& attributes) -> std::unique_ptr<Op> {
            return std::make_unique<Reduce>(attributes, R);
          },
          .upgrade =
              [](Graph& graph, Node& node) {
                if (graph.opset < AxesInputSince)
                  move_attribute_to_input(graph, node, "axes", kAxes);
              },
          .role = R == Reduction::kProduct ? Role::kFloatOnly : Role::kComputing,
          .layout = reduce_layout};
}

template <Reduction R>
constexpr OpRow global_pool(std::string_view name) {
  return {.name = name,
          .takes_only_floats = true,
          .parse = [](AttributeReader&) -> std::unique_ptr<Op> {
            return std::make_unique<GlobalPool>(R);
          },
          .role = Role::kComputing,
          .layout = to_channels_last};
}

constexpr auto kRows = std::to_array<OpRow>({
    global_pool<Reduction::kMean>("GlobalAveragePool"),
    global_pool<Reduction::kMax>("GlobalMaxPool"),
    reduction<Reduction::kMax>("ReduceMax"),
    reduction<Reduction::kMean>("ReduceMean"),
    reduction<Reduction::kMin>("ReduceMin"),
    reduction<Reduction::kProduct>("ReduceProd"),
    reduction<Reduction::kSum, 13>("ReduceSum"),
    {.name = "Softmax",
     .takes_only_floats = true,
     .parse = parse_as<Softmax>,
     .upgrade = upgrade_softmax,
     .layout = with_axis<-1>},
});

}  // namespace

std::span<const OpRow> reduce_ops() { return kRows; }

}  // namespace quant8
