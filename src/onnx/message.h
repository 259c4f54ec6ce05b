#pragma once

#include <optional>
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

  // A repeated number may come packed or one to a field. These pass each one to `visit`.
  template <class Visitor>
  void each_integer(const Visitor& visit) {
    if (!is_packed()) return visit(integer());
    for (const int64_t value : take(Wire::length_delimited).get_packed_int64()) visit(value);
  }

  template <class Visitor>
  void each_float(const Visitor& visit) {
    if (!is_packed()) return visit(real());
    for (const float value : take_packed(sizeof(float)).get_packed_float()) visit(value);
  }

  template <class Visitor>
  void each_double(const Visitor& visit) {
    if (!is_packed()) return visit(take(Wire::fixed64).get_double());
    for (const double value : take_packed(sizeof(double)).get_packed_double()) visit(value);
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

  // protozero would step past the end of a field that holds part of a number.
  protozero::pbf_reader& take_packed(size_t width) {
    if (protozero::pbf_reader(reader_).get_view().size() % width != 0) throw protozero::exception();
    return take(Wire::length_delimited);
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

// Every occurrence of a field that holds a string or a message.
inline std::vector<std::string_view> all_fields(std::string_view bytes, uint32_t field) {
  std::vector<std::string_view> found;
  for (Message message(bytes); message.next();) {
    if (message.field() == field) found.push_back(message.bytes());
  }
  return found;
}

// The last one, which is the one that counts.
inline std::optional<std::string_view> find_field(std::string_view bytes, uint32_t field) {
  std::optional<std::string_view> found;
  for (Message message(bytes); message.next();) {
    if (message.field() == field) found = message.bytes();
  }
  return found;
}

inline std::string_view text_field(std::string_view bytes, uint32_t field) {
  return find_field(bytes, field).value_or("");
}

}  // namespace quant8::onnx
