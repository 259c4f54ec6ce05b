#include <emscripten/bind.h>
#include <emscripten/heap.h>
#include <malloc.h>

#include "api/matmul.h"

namespace quant8::bindings {
namespace {

size_t used_bytes() { return mallinfo().uordblks; }

}  // namespace

EMSCRIPTEN_BINDINGS(engine) {
  emscripten::function("kernelName", api::integer_kernel_name);
  emscripten::function("heapBytes", emscripten_get_heap_size);
  emscripten::function("usedBytes", used_bytes);
}

}  // namespace quant8::bindings
