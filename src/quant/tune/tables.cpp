#include "quant/tune/tables.h"

#include <cmath>

#include "kernels/rows/reduce.h"

namespace quant8::inline quant {
namespace {

Tensor result_at(const Table& table, const std::vector<float>& points) {
  return table.results_at(Tensor::of<float>({std::ssize(points)}, points)).back();
}

Range range_of(std::span<const float> values) {
  const Extremes extremes = find_extremes(values);
  return extremes.min <= extremes.max ? Range{extremes.min, extremes.max} : Range{};
}

// 0, and 16 points in each octave from 2^-8 to 2^24 on both sides, in ascending order.
std::vector<float> number_line() {
  constexpr int kPerSide = 16 * 32;
  std::vector<float> points;
  for (int i = -kPerSide; i <= kPerSide; ++i) {
    const double size = i == 0 ? 0 : std::exp2(std::abs(i) / 16.0 - 8);
    points.push_back(static_cast<float>(i < 0 ? -size : size));
  }
  return points;
}

}  // namespace

Range Table::image(const Range& range) const {
  std::vector<float> points = number_line();
  for (float& x : points) x = static_cast<float>(std::clamp<double>(x, range.min, range.max));
  points.front() = static_cast<float>(range.min);
  points.back() = static_cast<float>(range.max);
  return range_of(result_at(*this, points).values<const float>());
}

Range Table::unsaturated_range(double tolerance) const {
  tolerance = std::min(tolerance, image({-4, 4}).width() / 512);
  const std::vector<float> points = number_line();
  const Tensor results = result_at(*this, points);
  const std::span<const float> y = results.values<const float>();
  // It must be flat over the last octaves that were tried, to be trusted beyond them.
  constexpr size_t kLeastFlatPoints = 64;
  size_t first = 0;
  size_t last = y.size() - 1;
  while (points[first] < 0 && std::abs(y[first + 1] - y.front()) <= tolerance) ++first;
  while (points[last] > 0 && std::abs(y[last - 1] - y.back()) <= tolerance) --last;
  return {first < kLeastFlatPoints ? -HUGE_VAL : points[first],
          y.size() - last <= kLeastFlatPoints ? HUGE_VAL : points[last]};
}

std::vector<Table> find_tables(const Graph& graph,
                               const std::function<bool(const Node&)>& may_join) {
  const TableRules rules = {
      .may_start = [](const Value& source) { return source.dtype == DType::kFloat32; },
      .may_join =
          [&](const Value& /*source*/, const Node& node) {
            return !row_of(node).handles_qtypes && node.output()->dtype == DType::kFloat32 &&
                   (!may_join || may_join(node));
          },
      .has_one_result = true};
  std::vector<Table> tables;
  for (TableChain& chain : find_table_chains(graph, rules)) tables.push_back({std::move(chain)});
  return tables;
}

}  // namespace quant8::inline quant
