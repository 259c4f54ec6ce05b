#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>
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
  } else if (const auto* strings = std::get_if<std::vector<std::string>>(&source.value)) {
    for (const std::string& x : *strings) writer.add_string(attribute::kStrings, x);
    set_type(attribute_type::kStrings);
  }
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

int64_t onnx_type(DType dtype, Narrow narrow) {
  return narrow != Narrow::kNone ? static_cast<int64_t>(narrow) : static_cast<int64_t>(dtype);
}

void write_terminal(Writer& parent, uint32_t field, const std::string& name, Narrow narrow,
                    const Terminal& terminal, const std::optional<Shape>& shape) {
  Writer writer(parent, field);
  writer.add_string(value_info::kName, name);
  Writer type_writer(writer, value_info::kType);
  Writer tensor_writer(type_writer, type::kTensor);
  tensor_writer.add_int64(tensor_type::kElementType, onnx_type(terminal.value->dtype, narrow));
  if (shape)
    tensor_writer.add_message(tensor_type::kShape, encode_shape(*shape, terminal.dim_names));
}

// The narrow type that a Cast rounds to.
Narrow cast_target(const Node& node) {
  if (node.op != "Cast") return Narrow::kNone;
  return narrow_from_onnx(AttributeReader(node.attributes).integer("to"));
}

// The file computes in the types that the graph is held in, with a Cast at each input and output
// that callers know by a narrow type.
class ModelWriter {
 public:
  explicit ModelWriter(const Graph& graph) : graph_(graph) {}

  std::string write() {
    std::string bytes;
    Writer writer(bytes);
    writer.add_int64(model::kIrVersion, kIrVersion);
    writer.add_string(model::kProducerName, "quant8");
    write_main_graph(writer);
    for (const std::string& domain : domains_) {
      Writer opset(writer, model::kOpsetImport);
      opset.add_string(opset_id::kDomain, domain);
      opset.add_int64(opset_id::kVersion, domain.empty() ? graph_.opset : 1);
    }
    for (const auto& [key, value] : graph_.metadata)
      write_entry(writer, model::kMetadata, key, value);
    return bytes;
  }

 private:
  using Names = std::vector<std::string>;  // by value

  static std::string unique(std::unordered_set<std::string>& taken, std::string name) {
    while (!taken.insert(name).second) name += text("_", taken.size());
    return name;
  }

  // No name in a body may repeat one in a graph around it.
  std::string new_name(const std::string& wanted) { return unique(value_names_, wanted); }

  void write_copy(Writer& parent, const std::string& from, const std::string& to,
                  std::optional<int64_t> cast_type = std::nullopt) {
    Writer writer(parent, graph::kNode);
    writer.add_string(node::kInput, from);
    writer.add_string(node::kOutput, to);
    writer.add_string(node::kName, unique(node_names_, to + "_copy"));
    writer.add_string(node::kOpType, cast_type ? "Cast" : "Identity");
    if (cast_type) write_attribute(writer, {"to", *cast_type});
  }

  void write_node(Writer& parent, const Node& source, const Names& names,
                  const std::string& first_output) {
    Writer writer(parent, graph::kNode);
    const auto name_of = [&](const Value* value) {
      return value != nullptr ? names[value->id] : std::string();
    };
    size_t captures = 0;
    for (const Attribute& attribute : source.attributes.all()) {
      const auto* body = std::get_if<Subgraph>(&attribute.value);
      if (body == nullptr) {
        write_attribute(writer, attribute);
        continue;
      }
      captures = (*body)->captures;
      Writer attribute_writer(writer, node::kAttribute);
      attribute_writer.add_string(attribute::kName, attribute.name);
      attribute_writer.add_int32(attribute::kType, attribute_type::kGraph);
      in_node(source, [&] { write_body(attribute_writer, **body, source, names); });
    }
    for (size_t i = 0; i + captures < source.inputs.size(); ++i)
      writer.add_string(node::kInput, name_of(source.input(i)));
    for (size_t i = 0; i < source.outputs.size(); ++i)
      writer.add_string(node::kOutput, i == 0 ? first_output : name_of(source.output(i)));
    // ONNX Runtime refuses two nodes with one name.
    if (!source.name.empty()) writer.add_string(node::kName, unique(node_names_, source.name));
    const size_t dot = source.op.rfind('.');
    writer.add_string(node::kOpType, source.op.substr(dot + 1));
    if (dot != std::string::npos)
      writer.add_string(node::kDomain, *domains_.insert(source.op.substr(0, dot)).first);
    if (!source.float_reason.empty())
      write_entry(writer, node::kMetadata, kFloatReasonKey, source.float_reason);
  }

  void write_nodes(Writer& writer, const Graph& source, const Names& names) {
    for (const Node& node : source.nodes()) {
      const std::string& output = names[node.output()->id];
      const bool rounds = cast_target(node) != Narrow::kNone;
      const std::string written = rounds ? new_name(output + "_narrow") : output;
      write_node(writer, node, names, written);
      if (rounds) write_copy(writer, written, output, static_cast<int64_t>(node.output()->dtype));
    }
  }

  // Every constant is an initializer of the main graph, so bodies that share one store it once.
  std::string name_constant(const Value& value, const std::optional<std::string>& own_name) {
    const Tensor& tensor = *value.constant;
    std::string& shared =
        constant_names_[{tensor.data, text(name_of(tensor.dtype), describe(tensor.shape))}];
    if (!own_name && !shared.empty()) return shared;
    shared = own_name ? *own_name : new_name(value.name);
    constants_.emplace_back(shared, &tensor);
    return shared;
  }

  void write_body(Writer& parent, const Graph& body, const Node& owner, const Names& outer) {
    if (!body.fault.empty()) invalid_model(body.fault);
    Writer writer(parent, attribute::kGraph);
    writer.add_string(graph::kName, body.name.empty() ? "body" : body.name);
    Names names(body.values().size());
    const size_t own_inputs = body.inputs.size() - body.captures;
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      const Terminal& input = body.inputs[i];
      std::string& name = names[input.value->id];
      name = i < own_inputs ? new_name(input.value->name)
                            : outer[owner.input(owner.inputs.size() + i - body.inputs.size())->id];
      if (i < own_inputs)
        write_terminal(writer, graph::kInput, name, Narrow::kNone, input, input.value->shape);
    }
    for (const Value& value : body.values()) {
      if (value.producer != nullptr) names[value.id] = new_name(value.name);
      if (value.constant && value.is_used()) names[value.id] = name_constant(value, std::nullopt);
    }
    write_nodes(writer, body, names);
    for (const Terminal& output : body.outputs()) {
      const Value& value = *output.value;
      std::string name = names[value.id];
      // Each output of a body must come from a node of its own.
      if (value.producer == nullptr || value.output_uses > 1) {
        name = new_name(text(name, "_output"));
        write_copy(writer, names[value.id], name);
      }
      write_terminal(writer, graph::kOutput, name, Narrow::kNone, output, value.shape);
    }
  }

  void write_main_graph(Writer& parent) {
    Writer writer(parent, model::kGraph);
    writer.add_string(graph::kName, graph_.name.empty() ? "model" : graph_.name);
    Names names;
    for (const Value& value : graph_.values()) names.push_back(new_name(value.name));
    const auto write_own = [&](uint32_t field, const Terminal& terminal) {
      // The checker asks for a shape, which some exporters leave out.
      write_terminal(writer, field, terminal.value->name, terminal.narrow(), terminal,
                     terminal.shape ? terminal.shape : terminal.value->shape);
    };
    for (const Terminal& input : graph_.inputs) {
      write_own(graph::kInput, input);
      if (input.narrow() == Narrow::kNone) continue;
      const Value& value = *input.value;
      names[value.id] = new_name(value.name + "_wide");
      write_copy(writer, value.name, names[value.id], static_cast<int64_t>(value.dtype));
    }
    std::vector<const Terminal*> narrowed;
    for (const Terminal& output : graph_.outputs()) {
      write_own(graph::kOutput, output);
      const Value& value = *output.value;
      if (output.narrow() == Narrow::kNone || (value.producer == nullptr && !value.constant))
        continue;
      names[value.id] = new_name(value.name + "_wide");
      narrowed.push_back(&output);
    }
    for (const Value& value : graph_.values()) {
      if (value.constant && value.is_used()) name_constant(value, names[value.id]);
    }
    write_nodes(writer, graph_, names);
    for (const Terminal* output : narrowed) {
      write_copy(writer, names[output->value->id], output->value->name,
                 static_cast<int64_t>(output->narrow()));
    }
    for (const auto& [name, tensor] : constants_)
      write_tensor(writer, graph::kInitializer, name, *tensor);
  }

  const Graph& graph_;
  std::unordered_set<std::string> value_names_;
  std::unordered_set<std::string> node_names_;
  std::set<std::string> domains_ = {""};
  std::vector<std::pair<std::string, const Tensor*>> constants_;
  std::map<std::pair<const void*, std::string>, std::string> constant_names_;  // by data and type
};

}  // namespace

std::string write_model(const Graph& graph) { return ModelWriter(graph).write(); }

}  // namespace quant8::onnx
