// Fusions that move work into the epilogue of a MatMul or Conv.

#include <utility>

#include "ops/core/table.h"
#include "ops/linear/epilogue.h"
#include "ops/quantized/quantize.h"
#include "ops/quantized/quantize_rows.h"
#include "passes/passes.h"
#include "passes/patterns.h"

namespace quant8::inline passes {
namespace {

// Inputs of MatMulInteger and ConvInteger.
constexpr size_t kLeftZeroPoint = 2;
constexpr size_t kWeightZeroPoint = 3;

// Where a product's output channels are.
struct Channels {
  size_t weight_axis;
  size_t later_axes;  // in the output
  size_t least_rank;  // of the output
  int64_t count;

  static std::optional<Channels> of(const Node& node, bool is_conv) {
    const std::optional<Shape>& weights = node.input(kWeightInput)->shape;
    if (!weights || !is_known(*weights) || weights->size() < (is_conv ? 3 : 2)) return std::nullopt;
    if (is_conv) return Channels{0, weights->size() - 2, weights->size(), (*weights)[0]};
    const std::optional<Shape>& output = node.output()->shape;
    const size_t axis = weights->size() - (AttributeReader(node.attributes).flag("transB") ? 2 : 1);
    return Channels{axis, 0, output ? output->size() : 1, (*weights)[axis]};
  }

  bool is_conv() const { return later_axes > 0; }

  bool fit(const Value& value) const {
    return value.constant && varies_only_along(*value.shape, least_rank, later_axes, count);
  }
};

double for_channel(const Tensor& tensor, size_t i) {
  return tensor.number(tensor.size() > 1 ? i : 0);
}

// Whether `scales` are those by which the rows of `codes` were quantized. A Conv's rows are images.
bool are_row_scales(const Value& scales, const Value& codes, const Channels& channels) {
  const Node* quantizer = produced_by(&codes, kQuantizeRows);
  return quantizer != nullptr && quantizer->output(1) == &scales &&
         (!channels.is_conv() || AttributeReader(quantizer->attributes).flag("by_image"));
}

// One value for the whole left operand, or one for each of its rows.
bool fits_left(const Value& parameter, const Value& left, const Channels& channels) {
  if (are_row_scales(parameter, left, channels)) return true;
  if (!parameter.shape || parameter.shape->size() > channels.least_rank) return false;
  if (element_count(*parameter.shape) == 1) return true;
  // What the left operand was divided by is sure to broadcast to its shape.
  const Node* quantizer = produced_by(&left, kQuantizeLinear);
  const Node* divide = quantizer != nullptr ? produced_by(quantizer->input(0), "Div") : nullptr;
  return !channels.is_conv() && parameter.shape->back() == 1 && divide != nullptr &&
         divide->input(1) == &parameter;
}

// Rewrites `last`, the Mul that finishes scaling the sums of `node`, since it follows every input.
// `add` is null, or adds a bias to the sums.
bool fuse_scaling(Graph& graph, Node& node, Node* add, Node& cast, Node& last,
                  const Channels& channels) {
  Value* left = node.input(0);
  Value* weights = node.input(kWeightInput);
  const auto count = static_cast<size_t>(channels.count);
  QType qtype = {weights->dtype, std::vector<float>(count, 1), std::vector<int32_t>(count),
                 channels.weight_axis};
  Value* left_scale = nullptr;
  std::vector<Node*> parts = {&cast};
  if (add != nullptr) parts.push_back(add);
  const std::vector<Value*> factors = factors_of(last.output(), parts);
  if (std::ranges::count(factors, cast.output()) != 1) return false;
  for (Value* factor : factors) {
    if (factor == cast.output()) continue;
    if (channels.fit(*factor)) {
      for (size_t i = 0; i < count; ++i)
        qtype.scales[i] *= static_cast<float>(for_channel(*factor->constant, i));
    } else if (left_scale == nullptr && fits_left(*factor, *left, channels)) {
      left_scale = factor;
    } else {
      return false;
    }
  }
  const Tensor* zero_points = node.constant_input(kWeightZeroPoint);
  for (size_t i = 0; zero_points != nullptr && i < count; ++i) {
    qtype.zero_points[i] = static_cast<int32_t>(for_channel(*zero_points, i));
  }
  if (left_scale == nullptr) left_scale = graph.add_constant("one", Tensor::scalar(1.0F));

  last.fused_names.push_back(std::exchange(last.name, node.name));
  last.attributes = node.attributes;
  rewrite(graph, last, channels.is_conv() ? "Conv" : "MatMul",
          {{left, QType{.dtype = left->dtype}},
           {weights, qtype},
           {},
           {left_scale},
           {node.input(kLeftZeroPoint)}},
          parts);
  if (add != nullptr) graph.set_input(last, kSumBiasInput, {other_input(*add, node.output())});
  return true;
}

bool fuse_integer_product(Graph& graph, Node& node, bool is_conv) {
  constexpr const char* kFusion = "scaling the sums";
  const std::optional<Channels> channels = Channels::of(node, is_conv);
  // ONNX Runtime's quantizer rounds a Conv's bias on each run, and adds it to the sums.
  Node* add = is_conv ? read_only_by(*node.output(), "Add") : nullptr;
  Node* cast = read_only_by(*(add != nullptr ? *add : node).output(), "Cast");
  if (cast == nullptr || cast->output()->dtype != DType::kFloat32) return false;
  Node* first = read_only_by(*cast->output(), "Mul");
  if (first == nullptr) return false;
  if (!channels || channels->count == 0)
    return decline(node, kFusion, "the weights' shape is not known");
  if (add != nullptr) {
    const Value& bias = *other_input(*add, node.output());
    if (!bias.shape || !varies_only_along(*bias.shape, channels->least_rank, channels->later_axes,
                                          channels->count))
      return decline(node, kFusion, "what is added to them is not one value for each channel");
  }
  const Value* zero_points = node.input(kWeightZeroPoint);
  if (zero_points != nullptr &&
      !(zero_points->constant && varies_only_along(*zero_points->shape, 2, 0, channels->count)))
    return decline(node, kFusion, "the weights' zero points are not constants by channel");
  const Value* left_zero_point = node.input(kLeftZeroPoint);
  if (left_zero_point != nullptr && !fits_left(*left_zero_point, *node.input(0), *channels))
    return decline(node, kFusion, "the input's zero points are not known to be by row");

  // The two scales are multiplied first, or applied one after the other.
  Node* second = read_only_by(*first->output(), "Mul");
  return (second != nullptr && fuse_scaling(graph, node, add, *cast, *second, *channels)) ||
         fuse_scaling(graph, node, add, *cast, *first, *channels) ||
         decline(node, kFusion, "a factor is neither a constant by channel nor the input's scale");
}

// No integer operator takes 16-bit codes. So a model dequantizes them to whole numbers, multiplies
// those as floats, and scales the rows of the result.
bool fuse_scaled_rows(Graph& graph, Node& node) {
  const Node* left = produced_by(node.input(0), kDequantizeLinear);
  const Node* right = produced_by(node.input(kWeightInput), kDequantizeLinear);
  Node* scaling = read_only_by(*node.output(), "Mul");
  const std::optional<Channels> channels = Channels::of(node, false);
  if (left == nullptr || right == nullptr || scaling == nullptr || !channels) return false;
  Value* codes = left->input(0);
  Value* scales = other_input(*scaling, node.output());
  const std::optional<QType> whole = constant_qtype(*left);
  if (!are_row_scales(*scales, *codes, *channels) || !whole || whole->axis || whole->scales[0] != 1)
    return false;
  constexpr const char* kFusion = "scaling the rows";
  const std::optional<QType> weights = constant_qtype(*right);
  if (!weights || !is_code(weights->dtype) ||
      weights->axis.value_or(channels->weight_axis) != channels->weight_axis)
    return decline(node, kFusion, "the weights' scales are not constants by channel");
  if (node.input(kBiasInput) != nullptr || AttributeReader(node.attributes).flag("transA"))
    return decline(node, kFusion, "the product has a bias of its own, or transposes its input");

  scaling->fused_names.push_back(std::exchange(scaling->name, node.name));
  scaling->attributes = node.attributes;
  rewrite(graph, *scaling, node.op,
          {{codes, whole}, {right->input(0), weights}, {}, {scales}, {left->input(2)}}, {});
  return true;
}

void fuse_bias(Graph& graph, Node& node, bool is_conv) {
  Node* add = read_only_by(*node.output(), "Add");
  const std::optional<Channels> channels = Channels::of(node, is_conv);
  if (add == nullptr || !channels || node.input(kBiasInput) != nullptr) return;
  if (node.epilogue.clamp != Clamp{} || node.float_reason != add->float_reason) return;
  if (node.attributes.find("beta") != nullptr) return;
  const Value& addend = *other_input(*add, node.output());
  if (!channels->fit(addend) || addend.dtype != DType::kFloat32) return;
  const Tensor bias = Tensor::allocate(DType::kFloat32, {channels->count});
  for (size_t i = 0; i < bias.size(); ++i) {
    bias.values<float>()[i] = static_cast<float>(for_channel(*addend.constant, i));
  }
  graph.set_input(node, kBiasInput, {graph.add_constant(addend.name, bias)});
  node.fused_names.push_back(add->name);
  graph.set_output(node, 0, add->outputs[0]);
  graph.remove(*add);
}

}  // namespace

void fuse_integer_products(Graph& graph) {
  for (Node& node : graph.nodes()) {
    const bool is_conv = node.op == "ConvInteger";
    if (is_conv || node.op == "MatMulInteger") fuse_integer_product(graph, node, is_conv);
    if (node.op == "MatMul" || node.op == "Gemm") fuse_scaled_rows(graph, node);
  }
  graph.remove_unused();
}

void fuse_biases(Graph& graph) {
  for (Node& node : graph.nodes()) {
    const bool is_conv = node.op == "Conv";
    if (is_conv || node.op == "MatMul" || node.op == "Gemm") fuse_bias(graph, node, is_conv);
  }
}

}  // namespace quant8::inline passes
