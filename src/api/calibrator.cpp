#include "api/calibrator.h"

#include "api/watch.h"
#include "quant/products.h"

namespace quant8::api {

Calibrator::Calibrator(std::string_view model) : executor_(prepare(model)) {
  for_each_activation(executor_.graph(), [&](const Value& value) {
    const auto found = tensors_.find(value.original().name);
    if (found != tensors_.end() && found->second.form == nullptr) found->second.form = &value;
  });
}

Graph Calibrator::prepare(std::string_view model) {
  Graph graph = load_float(model);
  for_each_activation(graph, [&](const Value& value) {
    tensors_.emplace(value.name, Watched{TensorObserver(summed_axis(value))});
  });
  lay_out(graph, {});
  return graph;
}

void Calibrator::add(const std::vector<Tensor>& feeds) {
  watch(executor_, feeds, [&](const Value& value, const Tensor& tensor) {
    const auto found = tensors_.find(value.original().name);
    if (found != tensors_.end() && found->second.form == &value)
      found->second.observer.observe(value, tensor);
  });
}

Ranges Calibrator::ranges() const {
  Ranges result;
  for (const auto& [name, tensor] : tensors_) result.emplace(name, tensor.observer.extremes());
  return result;
}

StatisticsByName Calibrator::statistics(double percentile) {
  StatisticsByName result;
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.form != nullptr) result.emplace(name, tensor.observer.statistics(percentile));
  }
  return result;
}

}  // namespace quant8::api
