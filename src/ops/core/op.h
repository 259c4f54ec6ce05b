#pragma once

// What an operator implements. table.h says how it is registered.

#include <bitset>

#include "graph/graph.h"
#include "kernels/elementwise/reals.h"

namespace quant8::inline ops {

class ElementwiseOp;

// What is known about a tensor: in part when a model loads, and in full when it runs.
struct TensorInfo {
  DType dtype = DType::kFloat32;
  std::optional<Shape> shape;
  const Tensor* data = nullptr;
};

// An operator's view of one node while its outputs are inferred. Quantized ports look like float32.
struct Inference {
  const Node* node = nullptr;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;

  bool has(size_t i) const { return node->input(i) != nullptr; }
  const Shape& shape(size_t i = 0) const { return *inputs[i].shape; }
  size_t rank(size_t i = 0) const { return shape(i).size(); }
  // Null if the input is absent or not known yet.
  const Tensor* data(size_t i) const { return has(i) ? inputs[i].data : nullptr; }
  bool awaits(size_t i) const { return has(i) && inputs[i].data == nullptr; }

  void set_shape(const Shape& shape) { outputs[0].shape = shape; }
  void set_rank(size_t rank) { set_shape(Dims::filled(rank, kUnknown)); }
  void require_dtype(size_t i, DType dtype) const;
  void require_rank(size_t i, size_t lowest, size_t highest) const;
  // For an input, if present, that must hold one element.
  void require_single(size_t i) const;
};

// Whether two dimensions can be equal once both are known.
inline bool may_match(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }

// One execution of a node. Outputs are allocated, with their inferred shapes, and not all empty.
struct Run {
  const Node& node;
  std::span<const Tensor* const> inputs;  // null where absent
  std::span<Tensor* const> outputs;
  Scratch& scratch;

  const Tensor& input(size_t i = 0) const { return *inputs[i]; }
  const Tensor* find(size_t i) const { return i < inputs.size() ? inputs[i] : nullptr; }
  const Tensor& output(size_t i = 0) const { return *outputs[i]; }
  Reals input_reals(size_t i = 0) const;
  Reals output_reals(size_t i = 0) const;
};

// For a port without a per-axis qtype.
inline Encoding encoding_of(const Port& port) {
  return port.qtype ? port.qtype->at() : Encoding{.dtype = port.value->dtype};
}

// Constant inputs that an operator has packed, and whose elements it won't read again.
using PackedInputs = std::bitset<8>;

// A node's parsed attributes, and later its packed weights.
class Op {
 public:
  Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op() = default;

  // The outputs' dtypes start as the first input's.
  virtual void infer_dtypes(Inference& /*io*/) const {}

  // Called only when every input's rank is known. It leaves unknown what it can't tell yet, and
  // checks everything that `run` relies on. By default, the output is shaped like the first input.
  virtual void infer_shapes(Inference& io) const { io.set_shape(io.shape()); }

  // Packs constant inputs, once at load.
  virtual PackedInputs prepare(const Node& /*node*/) { return {}; }
  // Makes the choices that depend on shapes, before the first run with each new set of them. The
  // tensors have their dtypes and shapes, but no elements yet.
  virtual void plan(const Run& /*run*/) {}
  virtual void run(const Run& run) = 0;

  // The input whose rows an output starts with, as a KV cache's present starts with its past. The
  // output may then have spare rows (see Tensor::capacity), and may be that input's own memory.
  virtual std::optional<size_t> extended_input(size_t /*output*/) const { return std::nullopt; }
  // Whether this run leaves those first rows as they are. Its outputs have no memory yet.
  virtual bool only_appends(const Run& /*run*/) const { return true; }
  // Whether `run` can read this input with spare rows. If not, it is given a dense copy.
  virtual bool takes_spare_rows(size_t /*input*/) const { return false; }

  // Null unless the operator can be a link of an element-wise chain.
  virtual const ElementwiseOp* as_elementwise() const { return nullptr; }

  // A name for plans, after `prepare`. Empty for the operator's one general loop.
  virtual std::string kernel(const Node& /*node*/) const { return {}; }
};

// An operator that changes only the shape. Its output normally shares its input's memory.
class ViewOp : public Op {
 public:
  void run(const Run& run) final;
};

}  // namespace quant8::inline ops
