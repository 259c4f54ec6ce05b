#include "kernels/binary.h"
#include "ops/rewrite.h"

namespace quant8 {
namespace {

class Binary : public Op {
 public:
  explicit Binary(Arithmetic arithmetic) : arithmetic_(arithmetic) {}

  void infer_shapes(Inference& io) const override {
    const std::optional<Shape> shape = broadcast(io.shape(0), io.shape(1));
    if (!shape)
      invalid_model("shapes ", describe(io.shape(0)), " and ", describe(io.shape(1)),
                    " don't broadcast");
    io.set_shape(*shape);
  }

  void run(const Run& run) override {
    if (run.input().dtype != DType::kFloat32 && !run.node.inputs[0].qtype) {
      return combine(arithmetic_, run.input(0), run.input(1), run.output());
    }
    combine_reals(arithmetic_, {run.input_reals(0), run.input(0).shape},
                  {run.input_reals(1), run.input(1).shape},
                  {run.output_reals(), run.output().shape}, fused_clamp(run.node));
  }

 private:
  Arithmetic arithmetic_;
};

template <Arithmetic A>
constexpr OpRow binary(std::string_view name) {
  return {
      .name = name,
      .inputs = {2, 2},
      .data_inputs = 2,
      .parse = [](AttributeReader&) -> std::unique_ptr<Op> { return std::make_unique<Binary>(A); },
      // A divisor that rounds to zero has no finite error.
      .role = A == Arithmetic::kDivide ? Role::kFloatOnly : Role::kComputing,
      .layout = any_layout,
      .fuses_clamp = true};
}

constexpr auto kRows = std::to_array({
    binary<Arithmetic::kAdd>("Add"),
    binary<Arithmetic::kDivide>("Div"),
    binary<Arithmetic::kMultiply>("Mul"),
    binary<Arithmetic::kSubtract>("Sub"),
});

}  // namespace

std::span<const OpRow> arithmetic_ops() { return kRows; }

}  // namespace quant8
