#include "base/memory.h"

#include <cstring>
#include <limits>
#include <new>

namespace quant8 {

Buffer::Buffer(uint64_t size) : size_(static_cast<size_t>(size)) {
  if (size > std::numeric_limits<size_t>::max() - 2 * kReadSlack) throw std::bad_alloc();
  static constexpr std::align_val_t kAlign{kAlignment};
  bytes_ = {static_cast<std::byte*>(::operator new(size_ + kReadSlack, kAlign)),
            [](std::byte* bytes) { ::operator delete(bytes, kAlign); }};
  std::memset(data() + size_, 0, kReadSlack);
}

void* Scratch::take_bytes(uint64_t size) {
  if (in_use_ == blocks_.size()) blocks_.emplace_back();
  Buffer& block = blocks_[in_use_];
  if (block.data() == nullptr || block.size() < size) {
    block = {};  // Free the old block first, for a lower peak.
    block = Buffer(size);
  }
  ++in_use_;
  return block.data();
}

}  // namespace quant8
