#pragma once

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace quant8::onnx {

// Iterates a protobuf message's fields. protozero only asserts that a field has the wire type it
// is read as, so this checks, and throws as protozero does for other damage.
class Message {
 public:
  explicit Message(std::string_view bytes)
      : reader_(bytes.data(), bytes.size()), end_(bytes.data() + bytes.size()) {}

  // Moves to the next field, skipping the current one if it wasn't read.
  bool next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    if (unread_ && is_packed()) check_length();
    return unread_;
  }

  uint32_t field() const { return reader_.tag(); }
  int64_t integer() { return take(Wire::varint).get_int64(); }
  float real() { return take(Wire::fixed32).get_float(); }
  std::string string() { return std::string(bytes()); }

  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated number may come packed or one to a field.
  void append_to(std::vector<int64_t>& values) {
    if (!is_packed()) return values.push_back(integer());
    for (const int64_t value : take(Wire::length_delimited).get_packed_int64())
      values.push_back(value);
  }

  void append_to(std::vector<float>& values) {
    if (!is_packed()) return values.push_back(real());
    append_fixed(values);
  }

  void append_to(std::vector<double>& values) {
    if (!is_packed()) return values.push_back(take(Wire::fixed64).get_double());
    append_fixed(values);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }

  // protozero adds the length to a pointer, which can wrap in a 32-bit address space.
  void check_length() const {
    const char* position = end_ - reader_.length();
    const uint64_t length = protozero::decode_varint(&position, end_);
    if (length > static_cast<uint64_t>(end_ - position)) throw protozero::end_of_buffer_exception();
  }

  template <class T>
  void append_fixed(std::vector<T>& values) {
    const std::string_view packed = bytes();
    if (packed.size() % sizeof(T) != 0) throw protozero::exception();
    const size_t first = values.size();
    values.resize(first + packed.size() / sizeof(T));
    std::ranges::copy(packed, reinterpret_cast<char*>(values.data() + first));
  }

  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  const char* end_;
  bool unread_ = false;
};

}  // namespace quant8::onnx
