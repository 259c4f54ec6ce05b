#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace quant8 {

inline constexpr size_t kAlignment = 16;

// SIMD loops may read, but never write, this far past the end of a tensor.
inline constexpr size_t kReadSlack = 32;

// Aligned, uninitialized bytes, followed by kReadSlack zeros. Copies share them.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(uint64_t size);

  std::byte* data() const { return bytes_.get(); }
  size_t size() const { return size_; }

 private:
  std::shared_ptr<std::byte> bytes_;
  size_t size_ = 0;
};

// Temporary arrays for kernels. Blocks are kept, so a repeated run allocates none.
class Scratch {
 public:
  // Hands out arrays that are valid until it is destroyed. Frames nest like calls.
  class Frame {
   public:
    explicit Frame(Scratch& scratch) : scratch_(scratch), first_(scratch.in_use_) {}
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame() { scratch_.in_use_ = first_; }

    template <class T>
    T* take(uint64_t count) {
      return static_cast<T*>(scratch_.take_bytes(count * sizeof(T)));
    }

   private:
    Scratch& scratch_;
    size_t first_;
  };

 private:
  void* take_bytes(uint64_t size);

  std::vector<Buffer> blocks_;
  size_t in_use_ = 0;
};

}  // namespace quant8
