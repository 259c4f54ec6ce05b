#include "base/names.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"

namespace quant8 {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

size_t next_character(std::string_view utf8, size_t at) {
  ++at;
  while (at < utf8.size() && (static_cast<unsigned char>(utf8[at]) & 0xC0) == 0x80) ++at;
  return at;
}

}  // namespace

// Only the last star is ever retried, so the time is at most the product of the lengths.
bool glob_matches(std::string_view pattern, std::string_view name) {
  size_t p = 0;
  size_t after_star = std::string_view::npos;
  size_t star_end = 0;
  for (size_t n = 0; n < name.size();) {
    if (p < pattern.size() && pattern[p] == '*') {
      after_star = ++p;
      star_end = n;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == name[n])) {
      n = pattern[p++] == '?' ? next_character(name, n) : n + 1;
    } else if (after_star != std::string_view::npos) {
      p = after_star;
      n = star_end = next_character(name, star_end);
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

std::string suggest(std::string_view typed, const std::vector<std::string_view>& names) {
  constexpr size_t kMostNames = 3;
  constexpr size_t kMostCompared = 200;
  std::set<std::pair<size_t, std::string_view>> nearest;
  for (const std::string_view name : names) {
    nearest.emplace(edit_distance(typed.substr(0, kMostCompared), name.substr(0, kMostCompared)),
                    name);
    if (nearest.size() > kMostNames) nearest.erase(std::prev(nearest.end()));
  }
  std::string out;
  for (const auto& [distance, name] : nearest)
    out += text(out.empty() ? ". Did you mean " : " or ", quote(name));
  return out.empty() ? out : out + "?";
}

}  // namespace quant8
