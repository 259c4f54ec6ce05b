#include "onnx/fields.h"
#include "onnx/message.h"
#include "onnx/onnx.h"
#include "onnx/read_tensor.h"

namespace quant8::onnx {
namespace {

bool is_onnx_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::pair<std::string, std::string> read_entry(std::string_view bytes) {
  std::pair<std::string, std::string> pair;
  for (Message message(bytes); message.next();) {
    if (message.field() == entry::kKey) pair.first = message.string();
    if (message.field() == entry::kValue) pair.second = message.string();
  }
  return pair;
}

Attribute read_attribute(std::string_view bytes) {
  Attribute result;
  int64_t type = 0;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case attribute::kName: result.name = message.string(); break;
      case attribute::kType: type = message.integer(); break;
      case attribute::kFloat: result.value = message.real(); break;
      case attribute::kInt: result.value = message.integer(); break;
      case attribute::kString: result.value = message.string(); break;
      case attribute::kTensor: result.value = read_tensor(message.bytes()).tensor; break;
      case attribute::kFloats: message.append_to(floats); break;
      case attribute::kInts: message.append_to(integers); break;
      default: break;
    }
  }
  if (type == attribute_type::kInts || !integers.empty()) result.value = std::move(integers);
  if (type == attribute_type::kFloats || !floats.empty()) result.value = std::move(floats);
  // proto3 writers leave out a value that is zero or empty.
  if (std::holds_alternative<std::monostate>(result.value)) {
    if (type == attribute_type::kInt) result.value = int64_t{0};
    if (type == attribute_type::kFloat) result.value = 0.0F;
    if (type == attribute_type::kString) result.value = std::string();
  }
  return result;
}

void read_dim(std::string_view bytes, Shape& shape, std::vector<std::string>& names) {
  shape.push_back(kUnknown);
  names.emplace_back();
  for (Message message(bytes); message.next();) {
    // Some exporters write -1 for a free dimension.
    if (message.field() == dim::kValue) shape.back() = std::max(message.integer(), kUnknown);
    if (message.field() == dim::kParam) names.back() = message.string();
  }
}

void read_tensor_type(std::string_view bytes, Terminal& terminal) {
  for (Message message(bytes); message.next();) {
    if (message.field() == tensor_type::kElementType) {
      if (const int64_t number = message.integer()) terminal.dtype = dtype_from_onnx(number);
    } else if (message.field() == tensor_type::kShape) {
      terminal.dim_names.clear();
      Shape& dims = terminal.shape.emplace();
      for (Message list(message.bytes()); list.next();) {
        if (list.field() == shape::kDim) read_dim(list.bytes(), dims, terminal.dim_names);
      }
    }
  }
}

Terminal read_terminal(std::string_view bytes) {
  Terminal terminal;
  std::string_view type_bytes;
  for (Message message(bytes); message.next();) {
    if (message.field() == value_info::kName) terminal.name = message.string();
    if (message.field() == value_info::kType) type_bytes = message.bytes();
  }
  try {
    for (Message message(type_bytes); message.next();) {
      if (message.field() == type::kDenotation) continue;
      if (message.field() != type::kTensor)
        unsupported("sequences, maps and optionals are not supported");
      read_tensor_type(message.bytes(), terminal);
    }
    if (terminal.shape) element_count(*terminal.shape);
  } catch (const Error& error) {
    fail(error.code(), "tensor ", quote(terminal.name), ": ", error.what());
  }
  return terminal;
}

class GraphReader {
 public:
  explicit GraphReader(Graph& graph) : graph_(graph) {}

  // Fields come in any order, and inputs must be read after initializers, so this takes turns.
  void read(std::string_view bytes) {
    const auto each = [&](uint32_t field, const auto& body) {
      for (Message message(bytes); message.next();) {
        if (message.field() == field) body(message.bytes());
      }
    };
    each(graph::kName, [&](std::string_view name) { graph_.name = name; });
    each(graph::kSparseInitializer,
         [](auto) { unsupported("sparse initializers are not supported"); });
    each(graph::kInitializer,
         [&](std::string_view tensor) { add_initializer(read_tensor(tensor)); });
    each(graph::kInput, [&](std::string_view input) { add_input(read_terminal(input)); });
    each(graph::kNode, [&](std::string_view node) { add_node(node); });
    connect_inputs();
    each(graph::kOutput, [&](std::string_view output) { add_output(read_terminal(output)); });
    if (graph_.outputs().empty()) invalid_model("the graph has no outputs");
    graph_.sort();
  }

 private:
  Value* define(const std::string& name) {
    if (graph_.find(name) != nullptr) invalid_model("tensor ", quote(name), " is defined twice");
    return graph_.add_value(name);
  }

  void add_initializer(const NamedTensor& initializer) {
    Value* value = define(initializer.name);
    value->dtype = initializer.tensor.dtype;
    value->shape = initializer.tensor.shape;
    value->constant = initializer.tensor;
  }

  void add_input(Terminal input) {
    // Before IR version 4, every initializer had to be listed as an input.
    const Value* existing = graph_.find(input.name);
    if (existing != nullptr && existing->constant) return;
    if (!input.dtype) invalid_model("input ", quote(input.name), " has no element type");
    input.value = define(input.name);
    input.value->dtype = *input.dtype;
    input.value->shape = input.shape;
    graph_.inputs.push_back(std::move(input));
  }

  void add_output(Terminal output) {
    output.value = graph_.find(output.name);
    if (output.value == nullptr) invalid_model("nothing produces the output ", quote(output.name));
    // Outputs are fetched by name, so one that is listed twice is one output.
    if (output.value->output_uses == 0) graph_.add_output(std::move(output));
  }

  void add_node(std::string_view bytes) {
    Node& node = graph_.add_node(nullptr, "", {}, {});
    std::vector<std::string>& inputs = input_names_.emplace_back();
    std::string domain;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case node::kName: node.name = message.string(); break;
        case node::kOpType: node.op = message.string(); break;
        case node::kDomain: domain = message.string(); break;
        case node::kInput: inputs.push_back(message.string()); break;
        case node::kOutput: {
          const std::string name = message.string();
          graph_.set_output(node, node.outputs.size(), {name.empty() ? nullptr : define(name)});
          break;
        }
        case node::kAttribute: {
          Attribute attribute = read_attribute(message.bytes());
          node.attributes.set(attribute.name, std::move(attribute.value));
          break;
        }
        case node::kMetadata: {
          auto [key, value] = read_entry(message.bytes());
          if (key == kFloatReasonKey) node.float_reason = std::move(value);
          break;
        }
        default: break;
      }
    }
    if (!is_onnx_domain(domain)) node.op = text(domain, ".", node.op);
    node.name = node.label();
    while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
    while (!node.outputs.empty() && node.outputs.back().value == nullptr) node.outputs.pop_back();
  }

  void connect_inputs() {
    auto names = input_names_.begin();
    for (Node& node : graph_.nodes()) {
      for (const std::string& name : *names++) {
        Value* value = name.empty() ? nullptr : graph_.find(name);
        if (value == nullptr && !name.empty()) {
          invalid_model(describe(node), " reads ", quote(name), ", which nothing produces");
        }
        graph_.set_input(node, node.inputs.size(), {value});
      }
    }
  }

  Graph& graph_;
  std::vector<std::vector<std::string>> input_names_;  // by node
};

void read_opset(std::string_view bytes, Graph& graph) {
  std::string_view domain;
  int64_t version = 0;
  for (Message message(bytes); message.next();) {
    if (message.field() == opset_id::kDomain) domain = message.bytes();
    if (message.field() == opset_id::kVersion) version = message.integer();
  }
  if (is_onnx_domain(domain)) graph.opset = version;
}

Graph read_fields(std::string_view bytes) {
  Graph graph;
  std::optional<std::string_view> graph_bytes;
  bool has_opsets = false;
  for (Message message(bytes); message.next();) {
    if (message.field() == model::kGraph) graph_bytes = message.bytes();
    if (message.field() == model::kMetadata) graph.metadata.push_back(read_entry(message.bytes()));
    if (message.field() == model::kOpsetImport) {
      read_opset(message.bytes(), graph);
      has_opsets = true;
    }
  }
  if (!graph_bytes) invalid_model("the file has no graph: it is truncated or not an ONNX model");
  if (!has_opsets)
    invalid_model("the model names no opset: the file is truncated, or older than opset ",
                  kOldestOpset);
  GraphReader(graph).read(*graph_bytes);
  return graph;
}

// What people most often save by mistake in a model's place.
std::string_view guess_contents(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    return "a Git LFS pointer. Fetch the file with `git lfs pull`";
  if (bytes.starts_with("PK\3\4"))
    return "a zip archive, such as a PyTorch checkpoint. Unpack it or export it to ONNX";
  if (bytes.starts_with("\x1f\x8b")) return "a gzip archive. Unpack it first";
  const size_t start = bytes.substr(0, 64).find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (start == std::string_view::npos) return {};
  if (bytes[start] == '<') return "an HTML or XML page. Check the URL it came from";
  if (bytes[start] == '{') return "JSON. Check the URL it came from";
  return {};
}

}  // namespace

Graph read_model(std::string_view bytes) {
  if (bytes.empty()) invalid_model("the file is empty, not an ONNX model");
  const std::string_view contents = guess_contents(bytes);
  if (!contents.empty()) invalid_model("the file is not an ONNX model: it looks like ", contents);
  try {
    return read_fields(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    // Writers put the IR version first, so only a real model is likely to start with its tag.
    if (bytes[0] == model::kIrVersion << 3) {
      invalid_model("the file is truncated: it ends after ", bytes.size(),
                    " bytes, in the middle of the model. Download it again");
    }
    invalid_model("the file is not an ONNX model, or it is truncated");
  } catch (const protozero::exception&) {
    invalid_model("the file is not an ONNX model, or it is damaged");
  }
}

}  // namespace quant8::onnx
