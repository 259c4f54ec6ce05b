#include "kernels/unary.h"
#include "ops/rewrite.h"

namespace quant8 {
namespace {

using Kind = Unary::Kind;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Activation : public Op {
 public:
  explicit Activation(const Unary& function) : function_(function) {}

  PackedInputs prepare(const Node& node) override {
    const Encoding from = encoding_of(node.inputs[0]);
    const Encoding to = encoding_of(node.outputs[0]);
    if (is_8_bit(from.dtype) && is_8_bit(to.dtype)) table_ = tabulate(function_, from, to);
    return {};
  }

  void run(const Run& run) override {
    if (table_) return look_up(*table_, run.input().data, run.output().data, run.input().size());
    apply(function_, run.input_reals(), run.output_reals(), run.input().size());
  }

  std::string kernel(const Node& /*node*/) const override { return table_ ? "int8-table" : ""; }

 protected:
  Unary function_;

 private:
  std::optional<ByteTable> table_;
};

template <Kind K>
std::unique_ptr<Op> parse_plain(AttributeReader& /*attributes*/) {
  return std::make_unique<Activation>(Unary{K});
}

std::unique_ptr<Op> parse_relu(AttributeReader& /*attributes*/) {
  return std::make_unique<Activation>(Unary{Kind::kClip, 0, kInfinity});
}

std::unique_ptr<Op> parse_leaky_relu(AttributeReader& attributes) {
  return std::make_unique<Activation>(Unary{Kind::kLeakyRelu, attributes.real("alpha", 0.01F)});
}

std::unique_ptr<Op> parse_hard_sigmoid(AttributeReader& attributes) {
  return std::make_unique<Activation>(
      Unary{Kind::kHardSigmoid, attributes.real("alpha", 0.2F), attributes.real("beta", 0.5F)});
}

Unary clip_between(const Tensor* lowest, const Tensor* highest) {
  return {Kind::kClip, lowest != nullptr ? lowest->values<float>()[0] : -kInfinity,
          highest != nullptr ? highest->values<float>()[0] : kInfinity};
}

bool has_constant_bounds(const Node& node) {
  const auto is_fixed = [&](size_t i) {
    return node.input(i) == nullptr || node.constant_input(i) != nullptr;
  };
  return is_fixed(1) && is_fixed(2);
}

class Clip : public Activation {
 public:
  Clip() : Activation({}) {}

  void infer_dtypes(Inference& io) const override {
    for (const size_t i : {1, 2}) io.require_dtype(i, DType::kFloat32);
  }

  void infer_shapes(Inference& io) const override {
    for (const size_t i : {1, 2}) io.require_single(i);
    io.set_shape(io.shape());
  }

  PackedInputs prepare(const Node& node) override {
    if (!has_constant_bounds(node)) return {};
    function_ = clip_between(node.constant_input(1), node.constant_input(2));
    return Activation::prepare(node);
  }

  void run(const Run& run) override {
    function_ = clip_between(run.find(1), run.find(2));
    Activation::run(run);
  }
};

void upgrade_clip(Graph& graph, Node& node) {
  if (graph.opset >= 11) return;
  move_attribute_to_input(graph, node, "min", 1);
  move_attribute_to_input(graph, node, "max", 2);
}

std::optional<Clamp> clip_as_clamp(const Node& node) {
  if (!has_constant_bounds(node)) return std::nullopt;
  const Unary clip = clip_between(node.constant_input(1), node.constant_input(2));
  if (clip.alpha <= clip.beta) return Clamp{clip.alpha, clip.beta};
  return std::nullopt;
}

std::optional<Clamp> relu_as_clamp(const Node& /*node*/) { return Clamp{.lowest = 0}; }

constexpr OpRow activation(OpRow row) {
  row.takes_only_floats = true;
  row.role = Role::kComputing;
  row.layout = any_layout;
  return row;
}

constexpr auto kRows = std::to_array({
    activation({.name = "Clip",
                .inputs = {1, 3},
                .parse = parse_as<Clip>,
                .upgrade = upgrade_clip,
                .as_clamp = clip_as_clamp}),
    activation({.name = "HardSigmoid", .parse = parse_hard_sigmoid}),
    activation({.name = "HardSwish", .since_opset = 14, .parse = parse_plain<Kind::kHardSwish>}),
    activation({.name = "LeakyRelu", .parse = parse_leaky_relu}),
    activation({.name = "Relu", .parse = parse_relu, .as_clamp = relu_as_clamp}),
    activation({.name = "Sigmoid", .parse = parse_plain<Kind::kSigmoid>}),
    activation({.name = "Tanh", .parse = parse_plain<Kind::kTanh>}),
});

}  // namespace

std::span<const OpRow> activation_ops() { return kRows; }

}  // namespace quant8
