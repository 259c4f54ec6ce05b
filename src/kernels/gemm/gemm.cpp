#include "kernels/gemm/gemm.h"

#include <optional>

#include "base/parallel.h"
#include "kernels/gemm/band_product.h"
#include "kernels/gemm/bands.h"
#include "kernels/gemm/digits.h"
#include "kernels/gemm/multipass.h"
#include "kernels/pairs/pair_gemm.h"
#include "kernels/winograd/float_winograd.h"
#include "kernels/winograd/winograd_strassen.h"

namespace quant8::inline kernels {
namespace {

// Which digit of the left operand one pass multiplies, or nothing if it takes several.
std::optional<size_t> single_pass_digit(DType left, const PackedMatrix& right,
                                        const GemmOutput& output) {
  if (!is_integer(*right.kernel) || output.dtype == DType::kInt32) return 0;
  if (right.planes.size() > 1 || !right.slices.empty() ||
      !sums_fit(right, output, 8 * size_of(left)))
    return std::nullopt;
  if (is_8_bit(left)) return 0;
  return right.kernel->takes_whole_codes() ? std::optional(kWholeCode) : std::nullopt;
}

// Winograd's tiles overlap across threads, so their post-ops wait until all are written.
void apply_post_ops(const GemmOutput& output, size_t rows, size_t columns) {
  if (output.post_ops.is_empty()) return;
  const size_t size = size_of(output.dtype);
  const size_t stride = output.row_stride * size;
  parallel_ranges(rows, uint64_t{columns} * kElementCost,
                  [&](size_t first, size_t last, size_t /*thread*/) {
                    output.post_ops.apply(static_cast<std::byte*>(output.data) + first * stride,
                                          last - first, columns * size, stride);
                  });
}

}  // namespace

void gemm(const LeftOperand& left, const PackedMatrix& right, const GemmOutput& output,
          Scratch& scratch) {
  const Window& window = left.window;
  const size_t rows = window.y.output * window.x.output;
  if (rows == 0 || right.columns == 0) return;
  const std::optional<size_t> digit = single_pass_digit(left.dtype, right, output);
  // 8-bit codes take several passes only if their sums could overflow.
  const auto [algorithm, cycles] = digit || !is_8_bit(left.dtype)
                                       ? choose_winograd_or_strassen(left, right, output)
                                       : BilinearChoice{};
  if (const std::optional<PairPlan> plan = plan_pairs(pair_loops(), left, right, cycles))
    return pair_gemm(*plan, left, right, output, scratch);
  if (algorithm != nullptr) {
    winograd_strassen_gemm(*algorithm, left, right, output, scratch);
    return apply_post_ops(output, rows, right.columns);
  }
  if (!digit) return multipass_gemm(left, right, output, scratch);
  if (prefers_float_winograd(left, right, output) && float_winograd(left, right, output, scratch))
    return apply_post_ops(output, rows, right.columns);

  const Bands bands(window, right, size_of(right.kernel->left_dtype));
  Scratch::Frame frame(scratch);
  bands.multiply(BandProduct(left, *digit, right, right.planes[0], output, frame, bands.height()),
                 output);
}

}  // namespace quant8::inline kernels
