#include "onnx/read_tensor.h"

#include "base/error.h"
#include "onnx/fields.h"
#include "onnx/message.h"

namespace quant8::onnx {
namespace {

struct TensorFields {
  std::vector<int64_t> dims;
  int64_t data_type = 0;
  bool is_external = false;
  std::optional<std::string_view> raw;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<double> doubles;
};

// Sizes are compared before anything is allocated, so a few bytes can't ask for gigabytes.
Tensor to_tensor(const TensorFields& fields) {
  if (fields.is_external) {
    unsupported("its data is in another file, which is not supported. Save the model as one file");
  }
  const DType dtype = dtype_from_onnx(fields.data_type);
  const Shape shape(fields.dims);
  const size_t bytes = byte_size(dtype, shape);
  const auto allocate_for = [&](size_t given, size_t needed, const char* unit) {
    if (given != needed) {
      invalid_model(name_of(dtype), " ", describe(shape), " needs ", needed, unit,
                    ", but the file has ", given);
    }
    return Tensor::allocate(dtype, shape);
  };
  if (fields.raw) {
    Tensor tensor = allocate_for(fields.raw->size(), bytes, " bytes");
    std::ranges::copy(*fields.raw, reinterpret_cast<char*>(tensor.data));
    return tensor;
  }
  return visit_dtype(dtype, [&]<class T>(T) {
    const auto from = [&](const auto& values) {
      Tensor tensor = allocate_for(values.size(), bytes / sizeof(T), " values");
      std::ranges::transform(values, reinterpret_cast<T*>(tensor.data),
                             [](auto x) { return static_cast<T>(x); });
      return tensor;
    };
    if constexpr (std::is_same_v<T, float>) {
      return from(fields.floats);
    } else if constexpr (std::is_same_v<T, double>) {
      return from(fields.doubles);
    } else {
      return from(fields.integers);
    }
  });
}

}  // namespace

NamedTensor read_tensor(std::string_view bytes) {
  std::string name;
  TensorFields fields;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case tensor::kName: name = message.string(); break;
      case tensor::kDims: message.append_to(fields.dims); break;
      case tensor::kDataType: fields.data_type = message.integer(); break;
      case tensor::kDataLocation: fields.is_external = message.integer() != 0; break;
      case tensor::kRawData: fields.raw = message.bytes(); break;
      case tensor::kFloatData: message.append_to(fields.floats); break;
      case tensor::kDoubleData: message.append_to(fields.doubles); break;
      case tensor::kInt32Data:
      case tensor::kInt64Data:
      case tensor::kUint64Data: message.append_to(fields.integers); break;
      default: break;
    }
  }
  try {
    return {name, to_tensor(fields)};
  } catch (const Error& error) {
    fail(error.code(), name.empty() ? "a constant" : "tensor " + quote(name), ": ", error.what());
  }
}

}  // namespace quant8::onnx
