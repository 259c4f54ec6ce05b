#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace quant8::onnx {

// The files of external data that are attached to a model's bytes.
class ExternalFiles {
 public:
  explicit ExternalFiles(std::string_view model);

  bool has(const std::string& path) const { return files_.contains(path); }

  // The bytes that a TensorProto names, which should be `size` of them.
  std::string_view data_of(std::string_view tensor, size_t size);

 private:
  std::map<std::string, std::string_view> files_;
  uint64_t unread_;
};

}  // namespace quant8::onnx
