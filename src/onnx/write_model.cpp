#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "onnx/fields.h"
#include "onnx/onnx.h"

namespace quant8::onnx {
namespace {

using Writer = protozero::pbf_writer;

// The first with opset 21 and with metadata on nodes.
constexpr int64_t kIrVersion = 10;

void write_entry(Writer& parent, uint32_t field, const std::string& key, const std::string& value) {
  Writer writer(parent, field);
  writer.add_string(entry::kKey, key);
  writer.add_string(entry::kValue, value);
}

void write_tensor(Writer& parent, uint32_t field, const std::string& name, const Tensor& data) {
  Writer writer(parent, field);
  for (const int64_t dim : data.shape) writer.add_int64(tensor::kDims, dim);
  writer.add_int32(tensor::kDataType, static_cast<int32_t>(data.dtype));
  writer.add_string(tensor::kName, name);
  writer.add_bytes(tensor::kRawData, reinterpret_cast<const char*>(data.data), data.byte_size());
}

void write_attribute(Writer& parent, const Attribute& source) {
  Writer writer(parent, node::kAttribute);
  writer.add_string(attribute::kName, source.name);
  const auto set_type = [&](int32_t type) { writer.add_int32(attribute::kType, type); };
  if (const auto* integer = std::get_if<int64_t>(&source.value)) {
    writer.add_int64(attribute::kInt, *integer);
    set_type(attribute_type::kInt);
  } else if (const auto* real = std::get_if<float>(&source.value)) {
    writer.add_float(attribute::kFloat, *real);
    set_type(attribute_type::kFloat);
  } else if (const auto* string = std::get_if<std::string>(&source.value)) {
    writer.add_string(attribute::kString, *string);
    set_type(attribute_type::kString);
  } else if (const auto* data = std::get_if<Tensor>(&source.value)) {
    write_tensor(writer, attribute::kTensor, "", *data);
    set_type(attribute_type::kTensor);
  } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&source.value)) {
    for (const int64_t x : *integers) writer.add_int64(attribute::kInts, x);
    set_type(attribute_type::kInts);
  } else if (const auto* reals = std::get_if<std::vector<float>>(&source.value)) {
    for (const float x : *reals) writer.add_float(attribute::kFloats, x);
    set_type(attribute_type::kFloats);
  }
}

void write_node(Writer& parent, const Node& source, const std::string& name) {
  Writer writer(parent, graph::kNode);
  const auto write_ports = [&](uint32_t field, const std::vector<Port>& ports) {
    for (const Port& port : ports)
      writer.add_string(field, port.value != nullptr ? port.value->name : "");
  };
  write_ports(node::kInput, source.inputs);
  write_ports(node::kOutput, source.outputs);
  if (!name.empty()) writer.add_string(node::kName, name);
  writer.add_string(node::kOpType, source.op);
  for (const Attribute& attribute : source.attributes.all()) write_attribute(writer, attribute);
  if (!source.float_reason.empty())
    write_entry(writer, node::kMetadata, kFloatReasonKey, source.float_reason);
}

// protozero drops a nested message that is empty, but an empty shape means a scalar and an empty
// dimension a free one, so these are built apart.
std::string encode_shape(const Shape& dims, const std::vector<std::string>& names) {
  std::string bytes;
  Writer writer(bytes);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    std::string dim_bytes;
    Writer dim_writer(dim_bytes);
    if (dims[axis] != kUnknown) {
      dim_writer.add_int64(dim::kValue, dims[axis]);
    } else if (axis < names.size() && !names[axis].empty()) {
      dim_writer.add_string(dim::kParam, names[axis]);
    }
    writer.add_message(shape::kDim, dim_bytes);
  }
  return bytes;
}

void write_terminal(Writer& parent, uint32_t field, const Terminal& terminal) {
  Writer writer(parent, field);
  writer.add_string(value_info::kName, terminal.value->name);
  Writer type_writer(writer, value_info::kType);
  Writer tensor_writer(type_writer, type::kTensor);
  tensor_writer.add_int32(tensor_type::kElementType, static_cast<int32_t>(terminal.value->dtype));
  // The checker asks for a shape, which some exporters leave out.
  const std::optional<Shape>& shape = terminal.shape ? terminal.shape : terminal.value->shape;
  if (shape)
    tensor_writer.add_message(tensor_type::kShape, encode_shape(*shape, terminal.dim_names));
}

void write_graph(Writer& parent, const Graph& source) {
  Writer writer(parent, model::kGraph);
  // ONNX Runtime refuses two nodes with one name.
  std::unordered_set<std::string> names;
  for (const Node& node : source.nodes()) {
    std::string name = node.name;
    while (!name.empty() && !names.insert(name).second) name += text("_", names.size());
    write_node(writer, node, name);
  }
  writer.add_string(graph::kName, source.name.empty() ? "model" : source.name);
  for (const Value& value : source.values()) {
    if (value.constant && value.is_used())
      write_tensor(writer, graph::kInitializer, value.name, *value.constant);
  }
  for (const Terminal& input : source.inputs) write_terminal(writer, graph::kInput, input);
  for (const Terminal& output : source.outputs()) write_terminal(writer, graph::kOutput, output);
}

}  // namespace

std::string write_model(const Graph& graph) {
  std::string bytes;
  Writer writer(bytes);
  writer.add_int64(model::kIrVersion, kIrVersion);
  writer.add_string(model::kProducerName, "quant8");
  write_graph(writer, graph);
  {
    Writer opset(writer, model::kOpsetImport);
    opset.add_string(opset_id::kDomain, "");
    opset.add_int64(opset_id::kVersion, graph.opset);
  }
  for (const auto& [key, value] : graph.metadata) write_entry(writer, model::kMetadata, key, value);
  return bytes;
}

}  // namespace quant8::onnx
