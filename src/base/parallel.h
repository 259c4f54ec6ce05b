#pragma once

// Runs the independent parts of a loop on the host's threads, or in order if it has none.
//
// A task may not allocate, throw or start other tasks: the C++ runtime is built for one thread.
// Tasks never share a sum, so results don't depend on the number of threads.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/memory.h"

namespace quant8 {

using Task = void (*)(const void* context, size_t index, size_t thread);

// Calls `task` once for each index below `count`, and returns when all are done.
using TaskRunner = void (*)(Task task, const void* context, size_t count);

void use_threads(size_t count, TaskRunner runner);
size_t thread_count();
void run_tasks(Task task, const void* context, size_t count);

// How many tasks to cut work into. A unit of `cost` is about one multiply-add in a GEMM.
size_t task_count(uint64_t cost);

// That of a simple loop's element.
inline constexpr size_t kElementCost = 12;

// An array for each thread, taken before the tasks start. No two share a cache line.
template <class T>
class PerThread {
 public:
  PerThread() = default;
  PerThread(Scratch::Frame& frame, uint64_t count)
      : arrays_(frame.take<T>(thread_count() * spaced(count))),
        stride_(static_cast<size_t>(spaced(count))) {}

  explicit operator bool() const { return arrays_ != nullptr; }
  T* operator[](size_t thread) const { return arrays_ + thread * stride_; }

 private:
  // A multiple of 64 elements keeps each array aligned, and the gap takes SIMD reads past its end.
  static uint64_t spaced(uint64_t count) { return (count + 127) / 64 * 64; }

  T* arrays_ = nullptr;
  size_t stride_ = 0;
};

// Calls `body(index, thread)`.
template <class Body>
void parallel_for(size_t count, const Body& body) {
  const Task task = [](const void* context, size_t index, size_t thread) {
    (*static_cast<const Body*>(context))(index, thread);
  };
  run_tasks(task, &body, count);
}

// Calls `body(first, last, thread)` on ranges that cover `count` items and start at multiples of
// `step`.
template <class Body>
void parallel_ranges(size_t count, uint64_t item_cost, const Body& body, size_t step = 1) {
  if (count == 0) return;
  const size_t size = ((count - 1) / step / task_count(count * item_cost) + 1) * step;
  parallel_for((count - 1) / size + 1, [&](size_t index, size_t thread) {
    body(index * size, std::min(count - index * size, size) + index * size, thread);
  });
}

// For a loop over elements, which may be cut at any multiple of a cache line.
template <class Body>
void parallel_elements(size_t count, const Body& body) {
  constexpr size_t kLine = 64;
  parallel_ranges(
      count, kElementCost, [&](size_t first, size_t last, size_t /*thread*/) { body(first, last); },
      kLine);
}

}  // namespace quant8
