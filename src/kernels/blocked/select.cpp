// Picks the microkernels for packed blocks. It is compiled once for each wasm build.

#include "kernels/blocked/block_microkernel.h"
#include "kernels/gemm/gemm.h"
#include "kernels/simd/relaxed.h"

namespace quant8::inline kernels {

#ifdef __wasm_relaxed_simd__

namespace {

using namespace block_microkernel;

// Node.js 20's experimental flag implements a draft of relaxed SIMD, which the GEMM finds out.
bool follows_the_standard() { return name_of(float_microkernel()) == "relaxed"; }

}  // namespace

BlockMicrokernel integer_block_microkernel(size_t bits) {
  static const ByteProducts products = probe_byte_products(relaxed_dot);
  static const bool has_pairs = follows_the_standard();
  // An engine that saturates spells the dot product out from pairs, and we do that in fewer steps.
  if (products == ByteProducts::kInexact)
    return bits == 4 && has_pairs ? make<PairDot<relaxed_pair_dot>, 4>()
                                  : widening_block_microkernel(bits);
  if (bits == 4) return make<ByteDot<relaxed_dot>, 4>();
  BlockMicrokernel kernel = make<ByteDot<relaxed_dot>, 8>();
  kernel.takes_signed_bytes = products == ByteProducts::kSigned;
  return kernel;
}

BlockMicrokernel float_block_microkernel(size_t bits) {
  BlockMicrokernel kernel = plain_float_block_microkernel(bits);
  if (follows_the_standard())
    kernel.tile = multiply<FloatDot<relaxed_multiply_add>, 0, kBlockTileRows>;
  return kernel;
}

#else

BlockMicrokernel integer_block_microkernel(size_t bits) { return widening_block_microkernel(bits); }
BlockMicrokernel float_block_microkernel(size_t bits) {
  return plain_float_block_microkernel(bits);
}

#endif

}  // namespace quant8::inline kernels
