#pragma once

#include <cstddef>
#include <cstdint>

// docs/limits.md states these.
namespace quant8 {

inline constexpr size_t kMaxRank = 10;

// Keeps every byte offset within a tensor inside a 32-bit ptrdiff_t.
inline constexpr int64_t kMaxTensorBytes = (int64_t{1} << 31) - 1024;

// Constant folding leaves larger results to run time, so that loading stays quick and small.
inline constexpr int64_t kMaxFoldedGrowthBytes = 1 << 20;

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 29;

}  // namespace quant8
