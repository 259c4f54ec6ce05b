#pragma once

namespace quant8::inline ops {

// An internal operator. Input 1 holds the output's element for each of the 256 values of the bits
// of input 0.
inline constexpr const char* kLookUp = "LookUp";

}  // namespace quant8::inline ops
