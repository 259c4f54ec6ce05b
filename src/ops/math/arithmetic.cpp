// Element-wise operators whose inputs broadcast.

#include "kernels/elementwise/arithmetic64.h"
#include "kernels/elementwise/binary.h"
#include "kernels/move/copy.h"
#include "ops/core/checks.h"
#include "ops/core/expansion.h"
#include "ops/core/rewrite.h"
#include "ops/math/chain.h"

namespace quant8::inline ops {
namespace {

class Binary : public ElementwiseOp {
 public:
  explicit Binary(Arithmetic arithmetic) : arithmetic_(arithmetic) {}

  void infer_dtypes(Inference& io) const override {
    const DType dtype = io.inputs[0].dtype;
    if (arithmetic_ < Arithmetic::kEqual) return;
    if (arithmetic_ < Arithmetic::kAnd) {
      io.outputs[0].dtype = DType::kBool;
    } else if (is_real(dtype)) {
      invalid_model("it works on bits, but its inputs are ", name_of(dtype));
    }
  }

  void infer_shapes(Inference& io) const override {
    io.set_shape(broadcast_or_fail(io.shape(0), io.shape(1)));
  }

  void run(const Run& run) override {
    if (!holds_reals(run.node.inputs[0]))
      return combine(arithmetic_, run.input(0), run.input(1), run.output(), run.scratch);
    combine_reals(arithmetic_, {run.input_reals(0), run.input(0).shape},
                  {run.input_reals(1), run.input(1).shape},
                  {output_as_reals(run), run.output().shape}, run.node.epilogue.clamp);
  }

  ChainLink link() const override { return {.arithmetic = arithmetic_}; }

 private:
  Arithmetic arithmetic_;
};

std::unique_ptr<Op> binary_of(Arithmetic arithmetic) {
  return std::make_unique<Binary>(arithmetic);
}

template <Arithmetic A>
std::unique_ptr<Op> parse_binary(AttributeReader& /*attributes*/) {
  return binary_of(A);
}

std::unique_ptr<Op> parse_mod(AttributeReader& attributes) {
  return binary_of(attributes.flag("fmod") ? Arithmetic::kRemainder : Arithmetic::kModulo);
}

std::unique_ptr<Op> parse_shift(AttributeReader& attributes) {
  if (attributes.find<std::string>("direction") == nullptr)
    invalid_model("attribute 'direction' is missing");
  const bool is_left = attributes.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return binary_of(is_left ? Arithmetic::kShiftLeft : Arithmetic::kShiftRight);
}

class Where : public Op {
 public:
  void infer_dtypes(Inference& io) const override {
    io.require_dtype(0, DType::kBool);
    io.require_dtype(2, io.inputs[1].dtype);
    io.outputs[0].dtype = io.inputs[1].dtype;
  }

  void infer_shapes(Inference& io) const override {
    io.set_shape(broadcast_or_fail(io.shape(0), broadcast_or_fail(io.shape(1), io.shape(2))));
  }

  void run(const Run& run) override {
    // The larger choice is copied whole, which is quicker than choosing.
    const size_t whole = run.input(1).size() > run.input(2).size() ? 1 : 2;
    copy_broadcast(run.input(whole), run.output());
    copy_where(run.input(0), whole == 2, run.input(3 - whole), run.output());
  }
};

// Inside, an exponent has the dtype of its base.
void upgrade_pow(Graph& graph, Node& node) {
  Expansion e(graph, node);
  const DType base = e.input(0)->dtype;
  const DType exponent = e.input(1)->dtype;
  if (base == exponent) return;
  const DType common = is_real(base) ? base : is_real(exponent) ? DType::kFloat64 : DType::kInt64;
  e.finish({e.cast(e.add("Pow", {e.cast(e.input(0), common), e.cast(e.input(1), common)}), base)});
}

// Before opset 28, the remainder of reals always had the dividend's sign.
void upgrade_mod(Graph& graph, Node& node) {
  Expansion e(graph, node);
  if (!is_real(e.input(0)->dtype) || e.attributes.flag("fmod")) return;
  e.keep_float("it is part of a remainder");
  Value* divisor = e.input(1);
  Value* rest = e.add("Mod", {e.input(0), divisor}, {{"fmod", 1}});
  Value* sign = e.add("Sign", {divisor});
  Value* is_opposed = e.add("Less", {e.add("Mul", {rest, sign}), e.number(0)});
  Value* wrapped = e.add("Where", {is_opposed, e.add("Add", {rest, divisor}), rest});
  // A zero takes the divisor's sign too.
  e.finish({e.add("Mul", {e.add("Abs", {wrapped}), sign})});
}

// Inside, every operator that takes any number of operands takes two.
void upgrade_variadic(Graph& graph, Node& node) {
  const bool adds = node.op == "Sum" || node.op == "Mean";
  if (!adds && node.inputs.size() == 2) return;
  Expansion e(graph, node);
  Value* result = e.input(0);
  for (size_t i = 1; i < node.inputs.size(); ++i)
    result = e.add(adds ? "Add" : node.op.c_str(), {result, e.input(i)});
  if (node.op == "Mean") result = e.times(result, 1 / static_cast<double>(node.inputs.size()));
  e.finish({result});
}

constexpr OpRow elementwise(OpRow row) {
  row.inputs = {2, 2};
  row.data_inputs = 2;
  row.layout = any_layout;
  return row;
}

template <Arithmetic A>
constexpr OpRow binary(std::string_view name, int64_t since_opset = 1) {
  return elementwise({.name = name, .since_opset = since_opset, .parse = parse_binary<A>});
}

template <Arithmetic A>
constexpr OpRow arithmetic(std::string_view name) {
  OpRow row = binary<A>(name);
  // A divisor that rounds to zero has no finite error.
  row.role = A == Arithmetic::kDivide ? Role::kFloatOnly : Role::kComputing;
  row.fuses_clamp = true;
  return row;
}

constexpr OpRow variadic(OpRow row) {
  row.inputs = {1, kAnyNumber};
  row.upgrade = upgrade_variadic;
  return row;
}

constexpr auto kRows = std::to_array<OpRow>({
    arithmetic<Arithmetic::kAdd>("Add"),
    binary<Arithmetic::kAnd>("And"),
    elementwise({.name = "Atan2", .parse = parse_binary<Arithmetic::kAtan2>, .is_internal = true}),
    elementwise({.name = "BitShift", .since_opset = 11, .parse = parse_shift}),
    binary<Arithmetic::kAnd>("BitwiseAnd", 18),
    binary<Arithmetic::kOr>("BitwiseOr", 18),
    binary<Arithmetic::kXor>("BitwiseXor", 18),
    arithmetic<Arithmetic::kDivide>("Div"),
    binary<Arithmetic::kEqual>("Equal"),
    binary<Arithmetic::kGreater>("Greater"),
    binary<Arithmetic::kGreaterOrEqual>("GreaterOrEqual", 12),
    binary<Arithmetic::kLess>("Less"),
    binary<Arithmetic::kLessOrEqual>("LessOrEqual", 12),
    variadic(arithmetic<Arithmetic::kMax>("Max")),
    variadic({.name = "Mean", .role = Role::kComputing}),
    variadic(arithmetic<Arithmetic::kMin>("Min")),
    elementwise({.name = "Mod", .since_opset = 10, .parse = parse_mod, .upgrade = upgrade_mod}),
    arithmetic<Arithmetic::kMultiply>("Mul"),
    binary<Arithmetic::kOr>("Or"),
    elementwise({.name = "Pow", .parse = parse_binary<Arithmetic::kPower>, .upgrade = upgrade_pow}),
    arithmetic<Arithmetic::kLeakyScale>("PRelu"),
    arithmetic<Arithmetic::kSubtract>("Sub"),
    variadic({.name = "Sum", .role = Role::kComputing}),
    {.name = "Where", .since_opset = 9, .inputs = {3, 3}, .parse = parse_as<Where>},
    binary<Arithmetic::kXor>("Xor"),
});

}  // namespace

std::span<const OpRow> arithmetic_ops() { return kRows; }

}  // namespace quant8::inline ops
