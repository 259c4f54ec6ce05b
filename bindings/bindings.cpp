#include <emscripten/heap.h>
#include <malloc.h>

#include "records.h"

namespace quant8::bindings {
namespace {

size_t used_bytes() { return mallinfo().uordblks; }

}  // namespace

EMSCRIPTEN_BINDINGS(quant8) {
  using api::Calibrator, api::Packed, api::Session;
  using emscripten::class_, emscripten::function;

  class_<Session>("Session")
      .smart_ptr<std::shared_ptr<Session>>("SessionHandle")
      .function("inputs", Exported<&Session::inputs>::call)
      .function("outputs", Exported<&Session::outputs>::call)
      .function("plan", Exported<&Session::plan>::call)
      .function("run", Exported<&Session::run>::call)
      .function("profile", Exported<&Session::profile>::call);
  function("createSession",
           Exported<create<Session, std::string_view, const api::SessionOptions&>>::call);

  class_<Calibrator>("Calibrator")
      .smart_ptr<std::shared_ptr<Calibrator>>("CalibratorHandle")
      .function("inputs", Exported<&Calibrator::inputs>::call)
      .function("add", Exported<&Calibrator::add>::call)
      .function("ranges", Exported<&Calibrator::ranges>::call);
  function("createCalibrator", Exported<create<Calibrator, std::string_view>>::call);
  function("resolveQTypes", Exported<api::resolve_qtypes>::call);
  function("quantize", Exported<api::quantize>::call);
  function("inspect", Exported<api::inspect>::call);

  class_<Packed>("Packed")
      .smart_ptr<std::shared_ptr<Packed>>("PackedHandle")
      .function("multiply", Exported<&Packed::multiply>::call);
  function("pack", Exported<create<Packed, const api::Operand&>>::call);
  function("matmul", Exported<api::matmul>::call);
  function("requantize", Exported<api::requantize>::call);
  function("concatenate", Exported<api::concatenate>::call);

  function("kernelName", api::integer_kernel_name);
  function("heapBytes", emscripten_get_heap_size);
  function("usedBytes", used_bytes);
}

}  // namespace quant8::bindings
