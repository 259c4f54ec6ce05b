// Calibrates and quantizes a model, and runs the result.

#include "api/calibrator.h"
#include "api/quantizer.h"
#include "api/session.h"
#include "harness.h"

using namespace quant8;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view model(reinterpret_cast<const char*>(data), size);
  fuzz::Random random = fuzz::random_for(model);
  QuantizeOptions options = {.scheme = random() % 4 == 0 ? Scheme::kPow2 : Scheme::kScaled,
                             .exposes_codes = random() % 4 == 0};
  // Without ranges, the quantizer writes the dynamic form.
  if (random() % 4 != 0) {
    fuzz::attempt([&] {
      api::Calibrator calibrator(model);
      calibrator.add(fuzz::make_feeds(calibrator.inputs(), random));
      options.calibrated = calibrator.ranges();
      for (const auto& [name, range] : *options.calibrated) {
        constexpr std::array kTypes = {DType::kInt8, DType::kInt16, DType::kFloat32};
        if (random() % 8 == 0) options.forces[name] = {kTypes[random() % kTypes.size()]};
      }
    });
  }
  fuzz::attempt([&] {
    api::Session session(api::quantize(model, options).model, {});
    session.run(fuzz::make_feeds(session.inputs(), random), {0});
  });
  return 0;
}
