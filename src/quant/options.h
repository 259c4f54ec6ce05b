#pragma once

// What callers ask of the quantizer, and what it tells them.

#include <map>

#include "quant/scheme.h"

namespace quant8 {

using Ranges = std::map<std::string, Range>;

struct QuantizeOptions {
  std::map<std::string, Force> forces;  // by name or glob
  Ranges ranges;
  std::optional<Ranges> calibrated;  // statistics, which let the quantizer make choices of its own
  Scheme scheme = Scheme::kScaled;
  bool strict = false;
  std::optional<std::vector<std::string>> include;
  std::vector<std::string> exclude;
  bool exposes_codes = false;           // at every input and output
  std::map<std::string, bool> exposed;  // the same by name
};

struct Conversion {
  std::string tensor;
  QType from;
  QType to;
  std::string reason;
};

struct Warning {
  std::string code;
  std::string tensor;
  std::string message;
};

// A qtype that the quantizer picked for accuracy, where the rules alone give another.
struct Choice {
  std::string tensor;
  QType qtype;
  std::string reason;
};

struct Report {
  std::map<std::string, QType> qtypes;
  std::vector<Conversion> conversions;
  std::vector<Warning> warnings;
  std::vector<Choice> choices;
};

}  // namespace quant8
