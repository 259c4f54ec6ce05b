// Picks attention's loops for this build and engine.

#include "kernels/attention/loops.h"
#include "kernels/gemm/gemm.h"
#include "kernels/simd/relaxed.h"

namespace quant8::inline kernels {

const AttentionLoops& attention_loops() {
  using namespace simd;
#ifdef __wasm_relaxed_simd__
  // The GEMM has probed whether this engine's instruction works.
  static const bool is_fused = name_of(float_microkernel()) == "relaxed";
  if (is_fused) return attention_loop::kLoops<relaxed_multiply_add>;
#endif
  return attention_loop::kLoops<multiply_then_add>;
}

}  // namespace quant8::inline kernels
