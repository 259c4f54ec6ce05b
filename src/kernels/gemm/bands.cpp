#include "kernels/gemm/bands.h"

namespace quant8::inline kernels {

Bands::Bands(const Window& window, const PackedMatrix& right, size_t bytes_per_staged_element)
    : window_(window), panels_(panel_count(right.columns)) {
  constexpr size_t kLeastBandRows = 64;
  const size_t rows = window.y.output * window.x.output;
  const size_t tasks =
      task_count(uint64_t{rows} * panels_ * (right.panel_size() + 12 * kPanelColumns));
  const size_t tallest = Staging::band_height(window, bytes_per_staged_element);
  const size_t wanted =
      std::max(divide_up(window.y.output, tallest), std::min(tasks, rows / kLeastBandRows));
  height_ = round_up(divide_up(window.y.output, wanted), window.x.output == 1 ? kTileRows : 1);
  const size_t bands = divide_up(window.y.output, height_);
  // The last two panels may overlap, and post-ops read what was written, so one strip takes both.
  strips_ = std::max<size_t>(std::min(tasks / bands, panels_ / 2), 1);
  count_ = bands * strips_;
}

Band Bands::at(size_t task) const {
  const size_t first = task / strips_ * height_;
  const size_t strip = task % strips_;
  return {first, std::min(height_, window_.y.output - first), strip * panels_ / strips_,
          (strip + 1) * panels_ / strips_};
}

}  // namespace quant8::inline kernels
