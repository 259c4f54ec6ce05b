cmake_minimum_required(VERSION 3.24)
project(quant8 LANGUAGES CXX)

if(NOT EMSCRIPTEN)
  message(FATAL_ERROR "quant8 builds with Emscripten. `npm run build` finds or installs it.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-DNDEBUG")

add_compile_options(
  -Wall -Wextra -Wno-missing-field-initializers
  -fwasm-exceptions -msimd128
  # Type names are only weight in a download, and no static is first reached by two threads.
  -fno-rtti -DEMSCRIPTEN_HAS_UNBOUND_TYPE_NAMES=0 -fno-threadsafe-statics
  # A fused multiply-add would make the two builds round differently.
  -ffp-contract=off)
add_link_options(
  -fwasm-exceptions -fno-rtti -Wno-version-check
  -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB)
include_directories(src)
include_directories(SYSTEM node_modules/protozero/include)

# The kernels are built for speed, and the rest for size. Engines unroll loops of unknown length.
set(for_speed -O3 "SHELL:-mllvm -unroll-runtime=false" "SHELL:-mllvm -unroll-allow-partial=false")
# Engines compile a function at its first call, so what a model doesn't need stays out of its callers.
set(for_size -Oz -flto -finline-hint-functions)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
# Only the files that select kernels differ between the two builds.
file(GLOB_RECURSE select_sources CONFIGURE_DEPENDS src/kernels/select.cpp)
list(REMOVE_ITEM kernel_sources ${select_sources})
add_library(kernels OBJECT ${kernel_sources})
target_compile_options(kernels PRIVATE ${for_speed})
# The loops of these are written in vectors or wait for memory, so -O3 only makes them longer.
file(GLOB compact_kernels CONFIGURE_DEPENDS
  src/kernels/blocked/block_convert.cpp src/kernels/blocked/packed_blocks.cpp src/kernels/conv/pool.cpp
  src/kernels/elementwise/convert.cpp src/kernels/gemm/pack.cpp src/kernels/rows/order.cpp)
set_source_files_properties(${compact_kernels} PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)

file(GLOB_RECURSE hot_sources CONFIGURE_DEPENDS src/base/*.cpp src/runtime/*.cpp)
add_library(runtime OBJECT ${hot_sources})
target_compile_options(runtime PRIVATE -Os -flto)

file(GLOB_RECURSE cold_sources CONFIGURE_DEPENDS
  src/api/*.cpp src/graph/*.cpp src/onnx/*.cpp src/ops/*.cpp src/passes/*.cpp src/quant/*.cpp)
add_library(compiler OBJECT ${cold_sources})
target_compile_options(compiler PRIVATE ${for_size})

# Parsing these is most of the time that a file takes to compile.
set(standard_headers
  <algorithm> <array> <bitset> <cmath> <cstring> <deque> <functional> <list> <map> <memory> <numeric>
  <optional> <set> <span> <string> <unordered_map> <variant> <vector>)
foreach(library kernels runtime compiler)
  target_precompile_headers(${library} PRIVATE ${standard_headers})
endforeach()

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
add_library(bindings OBJECT ${binding_sources})
target_compile_options(bindings PRIVATE ${for_size})

set(CATCH2_INCLUDE_DIR "" CACHE PATH "The folder with catch2/catch.hpp, which the tests need")
if(CATCH2_INCLUDE_DIR)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_library(test_cases OBJECT ${test_sources})
  target_compile_options(test_cases PRIVATE -O1)
  target_compile_definitions(test_cases PRIVATE CATCH_CONFIG_NO_POSIX_SIGNALS)
  target_include_directories(test_cases SYSTEM PRIVATE ${CATCH2_INCLUDE_DIR})
endif()

execute_process(COMMAND ${EMSCRIPTEN_ROOT_PATH}/em-config BINARYEN_ROOT
  OUTPUT_VARIABLE binaryen OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(wasm_opt ${binaryen}/bin/wasm-opt)
set(wasm_features
  bulk-memory bulk-memory-opt exception-handling multivalue mutable-globals nontrapping-float-to-int
  reference-types relaxed-simd sign-ext simd)
list(TRANSFORM wasm_features PREPEND --enable-)

foreach(build fixed relaxed)
  add_library(select_${build} OBJECT ${select_sources})
  target_compile_options(select_${build} PRIVATE ${for_speed} $<$<STREQUAL:${build},relaxed>:-mrelaxed-simd>)
  set(engine select_${build} kernels runtime compiler)

  add_executable(quant8-${build})
  set_target_properties(quant8-${build} PROPERTIES SUFFIX .mjs)
  target_link_libraries(quant8-${build} PRIVATE bindings ${engine} embind)
  # The loader supplies the instance, so the glue needs no code for Node.js and runs anywhere.
  target_link_options(quant8-${build} PRIVATE
    -Oz --no-entry -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web -sDYNAMIC_EXECUTION=0 -sFILESYSTEM=0
    -sINCOMING_MODULE_JS_API=instantiateWasm,wasmMemory -sIMPORTED_MEMORY -sINITIAL_MEMORY=4MB
    -sMEMORY_GROWTH_GEOMETRIC_CAP=16MB -sTEXTDECODER=2 -sEXPORTED_RUNTIME_METHODS=HEAPU8)
  # Engines optimize a function at a time. If a hot loop is merged into its only caller, with all its
  # variants, the first run waits ten times as long for it.
  set(inlining --one-caller-inline-max-function-size=60)
  # Similar functions cost less gzipped than the calls between merged ones.
  set(merging --skip-pass=merge-similar-functions)
  target_link_options(quant8-${build} PRIVATE --profiling-funcs -sBINARYEN_EXTRA_PASSES=${inlining},${merging})
  # gzip finds what functions share only if they are neighbours, so they are sorted by name. The file
  # that has the names stays, for profilers.
  add_custom_command(TARGET quant8-${build} POST_BUILD
    COMMAND ${wasm_opt} ${wasm_features} ${inlining} ${merging} --generate-global-effects -Oz
      --reorder-functions-by-name --strip-debug quant8-${build}.wasm -o quant8-${build}.min.wasm)

  if(CATCH2_INCLUDE_DIR)
    add_executable(tests-${build})
    set_target_properties(tests-${build} PROPERTIES SUFFIX .cjs)
    target_link_libraries(tests-${build} PRIVATE test_cases ${engine})
    target_link_options(tests-${build} PRIVATE -O1 -sENVIRONMENT=node -sEXIT_RUNTIME)
  endif()
endforeach()
