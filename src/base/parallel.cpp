#include "base/parallel.h"

namespace quant8 {
namespace {

size_t threads = 1;
TaskRunner runner = nullptr;

}  // namespace

void use_threads(size_t count, TaskRunner task_runner) {
  threads = count;
  runner = task_runner;
}

size_t thread_count() { return threads; }

void run_tasks(Task task, const void* context, size_t count) {
  if (threads > 1 && count > 1) return runner(task, context, count);
  for (size_t i = 0; i < count; ++i) task(context, i, 0);
}

size_t task_count(uint64_t cost) {
  // About two microseconds, several times what handing out a task takes.
  constexpr uint64_t kLeastCost = 80000;
  // More than one each, so that a thread that is held up delays the others less.
  constexpr size_t kTasksPerThread = 4;
  if (threads == 1) return 1;
  return static_cast<size_t>(std::clamp<uint64_t>(cost / kLeastCost, 1, threads * kTasksPerThread));
}

}  // namespace quant8
