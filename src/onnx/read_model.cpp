#include "onnx/fields.h"
#include "onnx/message.h"
#include "onnx/onnx.h"
#include "onnx/read_graph.h"

namespace quant8::onnx {
namespace {

// The version of ONNX's own operators among a model's or a function's imports, or 0.
int64_t read_opset(const std::vector<std::string_view>& imports) {
  int64_t version = 0;
  for (const std::string_view import : imports) {
    if (!is_onnx_domain(text_field(import, opset_id::kDomain))) continue;
    for (Message message(import); message.next();) {
      if (message.field() == opset_id::kVersion) version = message.integer();
    }
  }
  return version;
}

Graph read_fields(std::string_view bytes, StreamedFiles streamed) {
  const std::optional<std::string_view> graph_bytes = find_field(bytes, model::kGraph);
  if (!graph_bytes) invalid_model("the file has no graph: it is truncated or not an ONNX model");
  const std::vector<std::string_view> imports = all_fields(bytes, model::kOpsetImport);
  if (imports.empty())
    invalid_model("the model names no opset: the file is truncated, or older than opset ",
                  kOldestOpset);
  Graph graph;
  graph.opset = read_opset(imports);
  // A model that only calls functions need not import ONNX's operators itself.
  for (const std::string_view function : all_fields(bytes, model::kFunction)) {
    if (graph.opset == 0) graph.opset = read_opset(all_fields(function, function::kOpsetImport));
  }
  for (const std::string_view pair : all_fields(bytes, model::kMetadata))
    graph.metadata.emplace_back(text_field(pair, entry::kKey), text_field(pair, entry::kValue));
  ExternalFiles files(bytes, std::move(streamed));
  read_graph(bytes, *graph_bytes, files, graph);
  return graph;
}

// What people most often save by mistake in a model's place.
std::string_view guess_contents(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    return "a Git LFS pointer. Fetch the file with `git lfs pull`";
  if (bytes.starts_with("PK\3\4"))
    return "a zip archive, such as a PyTorch checkpoint. Unpack it or export it to ONNX";
  if (bytes.starts_with("\x1f\x8b")) return "a gzip archive. Unpack it first";
  const auto has_at = [&](size_t offset, std::string_view mark) {
    return bytes.size() > offset && bytes.substr(offset).starts_with(mark);
  };
  if (has_at(4, "TFL3")) return "a TensorFlow Lite model. Convert it to ONNX";
  if (has_at(4, std::string_view("\0\0\0\0{\"", 6)))
    return "safetensors, which has no graph. Export the model to ONNX";
  const size_t start = bytes.substr(0, 64).find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (start == std::string_view::npos) return {};
  if (bytes[start] == '<') return "an HTML or XML page. Check the URL it came from";
  if (bytes[start] == '{') return "JSON. Check the URL it came from";
  return {};
}

}  // namespace

Graph read_model(std::string_view bytes, StreamedFiles streamed) {
  const int64_t file_size = std::max<int64_t>(streamed[""].size, std::ssize(bytes));
  if (bytes.empty()) invalid_model("the file is empty, not an ONNX model");
  const std::string_view contents = guess_contents(bytes);
  if (!contents.empty()) invalid_model("the file is not an ONNX model: it looks like ", contents);
  try {
    return read_fields(bytes, std::move(streamed));
  } catch (const protozero::end_of_buffer_exception&) {
    // Writers put the IR version first, so only a real model is likely to start with its tag.
    if (bytes[0] == model::kIrVersion << 3) {
      invalid_model("the file is truncated: it ends after ", file_size,
                    " bytes, in the middle of the model. Download it again");
    }
    invalid_model("the file is not an ONNX model, or it is truncated");
  } catch (const protozero::exception&) {
    invalid_model("the file is not an ONNX model, or it is damaged");
  }
}

}  // namespace quant8::onnx
