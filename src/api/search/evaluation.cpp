#include "api/search/evaluation.h"

#include "api/pipeline.h"

namespace quant8::api {

Graph prepare_quantized(std::string_view file) {
  Graph graph = load(file);
  seed_random_nodes(graph);
  find_io_qtypes(graph);
  lower(graph);
  lay_out(graph);
  return graph;
}

Evaluation::Evaluation(std::string_view file, const FloatReference& reference,
                       const StateLinks& state, bool shows_outputs)
    : reference_(reference),
      state_(state),
      shows_outputs_(shows_outputs),
      passes_(shows_outputs && reference.imposes_choices() ? 2 : 1),
      executor_(prepare_quantized(file)) {}

bool Evaluation::advance() {
  const size_t pass = next_ / reference_.size();
  const size_t sample = next_++ % reference_.size();
  if (sample == 0) stream_ = Stream(state_);
  const std::vector<Tensor> inputs =
      stream_.inputs_for(executor_.graph(), reference_.inputs(sample));
  const bool shows = shows_outputs_ && pass + 1 == passes_ && reference_.counts(sample);
  bool has_run = false;
  if (pass == 0) {
    FloatReference::Errors errors = reference_.replay(sample, executor_, inputs, {}, &has_run);
    if (reference_.counts(sample)) errors_.push_back(std::move(errors));
  }
  if (pass > 0 || (shows && !has_run)) {
    rewind_random_nodes(executor_.steps());
    executor_.run(inputs);
    has_run = true;
  }
  if (has_run) stream_.advance(executor_);
  return shows;
}

}  // namespace quant8::api
