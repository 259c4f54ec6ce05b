#include "kernels/gemm/warm_up.h"

#include "kernels/gemm/microkernel.h"

namespace quant8::inline kernels {

void warm_up(const Microkernel& kernel) {
  static std::vector<const Microkernel*> warm;
  if (std::ranges::find(warm, &kernel) != warm.end()) return;
  warm.push_back(&kernel);

  constexpr size_t kSteps = 64;
  constexpr size_t kPanels = 2;
  // Half as many are too few for V8.
  constexpr size_t kCalls = 512;
  const simd::U32x4 zeros[kPanels * kSteps * 2] = {};
  const auto* bytes = reinterpret_cast<const std::byte*>(zeros);
  const size_t offset = 0;
  const TileContext context = {.segment_offsets = &offset,
                               .segments = 1,
                               .segment_bytes = kSteps * sizeof(uint32_t),
                               .output_size = sizeof(float),
                               .store = Store::kFloats};
  const std::byte* const rows[kTileRows] = {bytes, bytes, bytes, bytes};
  const ColumnTerms columns[kPanels] = {};
  float output[kPanelColumns];
  const Tiles tiles = {.rows = rows,
                       .row_count = kTileRows,
                       .panels = bytes,
                       .column_terms = columns,
                       .panel_count = kPanels,
                       .output = reinterpret_cast<std::byte*>(output)};
  const Microkernel::Function multiply =
      kernel.is_folded() ? kernel.widened_tiles : kernel.full_tiles;
  for (size_t i = 0; i < kCalls; ++i) multiply(context, tiles);
}

}  // namespace quant8::inline kernels
