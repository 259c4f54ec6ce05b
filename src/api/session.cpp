#include "api/session.h"

#include <chrono>

#include "base/names.h"
#include "base/storage_types.h"
#include "onnx/onnx.h"
#include "ops/core/load.h"
#include "ops/core/rewrite.h"
#include "ops/quantized/quantize.h"
#include "passes/passes.h"
#include "runtime/kv_cache.h"

namespace quant8::api {
namespace {

void fix_dimensions(Graph& graph, const std::map<std::string, int64_t>& sizes) {
  for (const ValueInfo& input : graph.inputs) {
    for (size_t axis = 0; axis < input.dim_names.size(); ++axis) {
      const auto found = sizes.find(input.dim_names[axis]);
      if (found != sizes.end()) (*input.value->shape)[axis] = found->second;
    }
  }
}

Value& find_kept(const Graph& graph, const std::string& name) {
  // A weight that ONNX Runtime quantized is left only under this name.
  for (const char* suffix : {"", kCodesSuffix}) {
    Value* value = graph.find(name + suffix);
    if (value != nullptr && (value->producer != nullptr || value->is_used())) return *value;
  }
  std::vector<std::string_view> names;
  for (const Value& value : graph.values()) {
    if (value.is_used()) names.push_back(value.name);
  }
  invalid_option("keep: ", quote(name), " is not a tensor that the model computes",
                 suggest(name, names));
}

Graph prepare(Graph graph, const SessionOptions& options) {
  fix_dimensions(graph, options.fixed_dimensions);
  // Kept tensors are outputs from the start, so that no pass takes them away.
  const size_t first_kept = graph.outputs().size();
  for (const std::string& name : options.keep) {
    if (std::ranges::find(graph.outputs(), name, &ValueInfo::name) != graph.outputs().end())
      continue;
    graph.add_output({.name = name, .value = &find_kept(graph, name)});
  }
  check_and_upgrade(graph);
  for (size_t i = first_kept; i < graph.outputs().size(); ++i)
    graph.set_graph_output(i, find_codes(*graph.outputs()[i].value).value, std::nullopt);
  find_io_qtypes(graph);

  lower(graph, options.optimizes);
  lay_out(graph, options.optimizes);
  if (options.optimizes) {
    fuse_convolutions(graph);
    fuse_chains(graph);
  }
  return graph;
}

std::string describe_layout(const Value& value) {
  if (value.layout.empty()) return "model";
  return value.layout == channels_last(value.layout.size()) ? "channels-last"
                                                            : describe(value.layout);
}

std::string kernel_of(const Step& step) {
  std::string kernel = step.op->kernel(*step.node);
  if (!kernel.empty()) return kernel;
  if (step.row->is_view) return "view";
  const Node& node = *step.node;
  const DType dtype = (node.input(0) != nullptr ? node.input(0) : node.output())->dtype;
  return is_code(dtype) ? text("int", 8 * size_of(dtype)) : std::string(name_of(dtype));
}

StepInfo describe_step(const Step& step) {
  const Node& node = *step.node;
  StepInfo info = {.op = node.op,
                   .kernel = kernel_of(step),
                   .layout = describe_layout(*node.output()),
                   .region = node.region,
                   .source_nodes = {node.name},
                   .declined = node.declined};
  info.source_nodes.insert(info.source_nodes.end(), node.fused_names.begin(),
                           node.fused_names.end());
  const auto add = [](const Port& port, std::vector<std::string>& names,
                      std::vector<QType>& qtypes) {
    names.push_back(port.value->original().name);
    qtypes.push_back(port.qtype.value_or(QType{.dtype = port.value->dtype}));
  };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (step.row->is_data_input(node, i)) add(node.inputs[i], info.inputs, info.input_qtypes);
  }
  for (const Port& port : node.outputs) add(port, info.outputs, info.output_qtypes);
  return info;
}

struct ListedStep {
  const Step* step;
  std::optional<std::string> subgraph;
};

void list_steps(const std::vector<Step>& steps, const std::optional<std::string>& subgraph,
                std::vector<ListedStep>& list) {
  for (const Step& step : steps) {
    list.push_back({&step, subgraph});
    auto body = step.bodies.begin();
    for (const Attribute& attribute : step.node->attributes.all()) {
      if (std::holds_alternative<Subgraph>(attribute.value))
        list_steps(**body++, text(step.node->name, "/", attribute.name), list);
    }
  }
}

std::vector<ListedStep> all_steps(const Executor& executor) {
  std::vector<ListedStep> list;
  list_steps(executor.steps(), std::nullopt, list);
  return list;
}

Placed place_of(const Tensor& tensor) {
  return {tensor.dtype,
          tensor.storage_type,
          tensor.shape,
          reinterpret_cast<uintptr_t>(tensor.data),
          encoded_size(tensor.dtype, tensor.storage_type, tensor.shape),
          tensor.capacity != 0};
}

}  // namespace

Tensor HeldCache::first_steps(int64_t steps) const {
  if (steps < 0 || steps > static_cast<int64_t>(cache_.capacity))
    invalid_input("the cache has no step ", steps);
  Tensor prefix = cache_;
  prefix.shape[2] = steps;
  return prefix;
}

Tensor HeldCache::read(int64_t steps) const { return without_spare_rows(first_steps(steps)); }

Session::Session(std::string_view model, const SessionOptions& options)
    : Session(onnx::read_model(model), options) {}

Session::Session(Graph graph, const SessionOptions& options)
    : executor_(prepare(std::move(graph), options), true) {}

std::vector<StepInfo> Session::plan() const {
  std::vector<StepInfo> steps;
  for (const auto& [step, subgraph] : all_steps(executor_))
    steps.emplace_back(describe_step(*step)).subgraph = subgraph;
  return steps;
}

void Session::check_feeds(const std::vector<Tensor>& feeds) const {
  const Graph& graph = executor_.graph();
  for (size_t i = 0; i < std::min(feeds.size(), graph.inputs.size()); ++i)
    check_input(graph.inputs[i], feeds[i], graph.inputs[i].storage_type());
}

std::vector<Tensor> Session::run(const std::vector<Tensor>& feeds,
                                 const std::vector<size_t>& fetches) {
  const Graph& graph = executor_.graph();
  placed_feeds_.clear();
  check_feeds(feeds);
  executor_.run(feeds);
  std::vector<Tensor> results;
  results.reserve(fetches.size());
  for (const size_t i : fetches)
    results.emplace_back(without_spare_rows(executor_.output(i))).storage_type =
        graph.outputs()[i].storage_type();
  executor_.release_caches();
  return results;
}

std::vector<Placed> Session::place_feeds(std::vector<Tensor> feeds) {
  placed_feeds_.clear();
  placed_outputs_.clear();
  // Planning relies on shapes that are within the limits.
  for (const Tensor& feed : feeds) byte_size(feed.dtype, feed.shape);
  check_feeds(feeds);
  executor_.place(feeds);
  placed_feeds_ = std::move(feeds);
  std::vector<Placed> places;
  std::ranges::transform(placed_feeds_, std::back_inserter(places), place_of);
  return places;
}

std::optional<std::vector<Placed>> Session::run_placed() {
  for (const Tensor& feed : placed_feeds_) {
    if (feed.capacity == 0) decode_elements(feed.data, feed);
  }
  encoded_outputs_.clear();
  executor_.run(placed_feeds_);
  std::vector<Placed> places;
  for (const ValueInfo& value_info : executor_.graph().outputs()) {
    Tensor output = executor_.output(places.size());
    output.storage_type = value_info.storage_type();
    if (output.storage_type != StorageType::kNone && output.capacity != 0) {
      round_cache_to_float16(output);
    } else if (output.storage_type != StorageType::kNone) {
      output.data = encoded_outputs_.emplace_back(encode_elements(output)).data();
    }
    places.push_back(place_of(output));
  }
  if (places == placed_outputs_) return std::nullopt;
  return placed_outputs_ = std::move(places);
}

std::shared_ptr<HeldCache> Session::hold_cache(size_t output) const {
  Tensor cache = executor_.output(output);
  cache.storage_type = executor_.graph().outputs()[output].storage_type();
  return std::make_shared<HeldCache>(std::move(cache));
}

void Session::release_caches() {
  executor_.release_caches();
  placed_feeds_.clear();
}

std::vector<double> Session::profile(const std::vector<Tensor>& feeds) {
  using Clock = std::chrono::steady_clock;
  run(feeds, {});  // Planning for these shapes belongs to no step.
  std::map<const Step*, double> spent;
  for (const ListedStep& listed : all_steps(executor_)) spent[listed.step] = 0;
  Clock::time_point start = Clock::now();
  const Executor::Observer observer = [&](const Step& step) {
    const Clock::time_point end = Clock::now();
    spent[&step] += std::chrono::duration<double, std::milli>(end - start).count();
    start = end;
  };
  executor_.run(feeds, observer, observer);
  executor_.release_caches();
  std::vector<double> times;
  for (const ListedStep& listed : all_steps(executor_)) times.push_back(spent[listed.step]);
  return times;
}

}  // namespace quant8::api
