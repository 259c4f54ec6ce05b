#include "ops/quantized/blocked_matmul.h"

#include "ops/core/checks.h"
#include "ops/core/table.h"
#include "ops/linear/epilogue.h"

namespace quant8::inline ops {
namespace {

BlockLayout read_layout(AttributeReader& attributes) {
  const Dims fields = *attributes.dims("layout");
  const auto size = [&](size_t i) { return static_cast<size_t>(fields[i]); };
  return {size(0), size(1), size(2), size(3), static_cast<int32_t>(fields[4]), fields[5] != 0};
}

class BlockedMatMul : public Op {
 public:
  explicit BlockedMatMul(AttributeReader& attributes)
      : layout_(read_layout(attributes)),
        precision_(static_cast<LeftPrecision>(attributes.integer("precision"))),
        alpha_(attributes.real("alpha", 1)),
        beta_(attributes.real("beta", 1)) {}

  void infer_shapes(Inference& io) const override {
    infer_product_shape(io, layout_.depth, layout_.columns);
  }

  void run(const Run& run) override {
    Scratch::Frame frame(run.scratch);
    multiply_blocks(
        {run.input_reals(), run.input().size() / layout_.depth, precision_}, layout_,
        run.input(kWeightInput).data,
        {run.output_reals(), layout_.columns, bias(run, frame), alpha_, run.node.epilogue.clamp},
        run.scratch);
  }

  // Codes of 8 bits are multiplied as they are, if in two digits.
  std::string kernel(const Node& node) const override {
    return block_kernel_name(is_8_bit(node.input(0)->dtype) ? LeftPrecision::kInt8 : precision_,
                             layout_.bits);
  }

 private:
  const float* bias(const Run& run, Scratch::Frame& frame) const {
    if (run.find(kBiasInput) == nullptr) return nullptr;
    const std::span<const float> given = real_bias(run, beta_, frame).values<const float>();
    if (given.size() == layout_.columns) return given.data();
    auto* repeated = frame.take<float>(layout_.columns);
    std::fill_n(repeated, layout_.columns, given[0]);
    return repeated;
  }

  BlockLayout layout_;
  LeftPrecision precision_;
  float alpha_;
  float beta_;
};

class BlockedGather : public Op {
 public:
  explicit BlockedGather(AttributeReader& attributes) : layout_(read_layout(attributes)) {}

  void infer_dtypes(Inference& io) const override { io.outputs[0].dtype = DType::kFloat32; }

  void infer_shapes(Inference& io) const override {
    Shape shape = io.shape(1);
    shape.push_back(static_cast<int64_t>(layout_.depth));
    io.set_shape(shape);
  }

  void run(const Run& run) override {
    const Tensor& indices = run.input(1);
    float* rows = run.output().values<float>().data();
    for (size_t i = 0; i < indices.size(); ++i) {
      const size_t column =
          checked_index(indices.integer(i), static_cast<int64_t>(layout_.columns));
      dequantize_column(layout_, run.input().data, column, rows + i * layout_.depth);
    }
  }

  std::string kernel(const Node& /*node*/) const override {
    return text("float32-blocks", layout_.bits);
  }

 private:
  BlockLayout layout_;
};

constexpr auto kRows = std::to_array<OpRow>({
    {.name = kBlockedGather,
     .inputs = {2, 2},
     .parse = parse_as<BlockedGather>,
     .is_internal = true},
    {.name = kBlockedMatMul,
     .inputs = {2, 3},
     .parse = parse_as<BlockedMatMul>,
     .fuses_clamp = true,
     .is_internal = true},
});

}  // namespace

void set_block_layout(Attributes& attributes, const BlockLayout& layout) {
  const auto field = [](size_t size) { return static_cast<int64_t>(size); };
  attributes.set("layout",
                 Dims{field(layout.depth), field(layout.columns), field(layout.block_size),
                      field(layout.bits), layout.zero_point, layout.has_shifts ? 1 : 0});
}

void infer_product_shape(Inference& io, size_t depth, size_t columns) {
  io.require_rank(0, 1, kMaxRank);
  Shape shape = io.shape();
  if (!may_match(shape.back(), static_cast<int64_t>(depth))) {
    invalid_model("can't multiply ", describe(shape), " by [", depth, ", ", columns,
                  "]: the inner dimensions differ");
  }
  shape.back() = static_cast<int64_t>(columns);
  io.set_shape(shape);
}

std::span<const OpRow> blocked_ops() { return kRows; }

}  // namespace quant8::inline ops
