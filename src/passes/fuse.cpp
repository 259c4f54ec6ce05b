#include "ops/core/table.h"
#include "passes/passes.h"

namespace quant8::inline passes {
namespace {

// Quantizing is monotonic, so a clamp between equal qtypes can go before the first of them.
bool can_fuse(const Node& producer, const Node& clamp) {
  const std::optional<QType>& qtype = producer.outputs[0].qtype;
  return row_of(producer).fuses_clamp && producer.output()->sole_reader() == &clamp &&
         producer.epilogue.clamp == Clamp{} && producer.float_reason == clamp.float_reason &&
         clamp.inputs[0].qtype == qtype && clamp.outputs[0].qtype == qtype;
}

}  // namespace

void fuse_clamps(Graph& graph) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    const auto as_clamp = row_of(node).as_clamp;
    Node* producer = node.input(0)->producer;
    if (as_clamp == nullptr || producer == nullptr || !can_fuse(*producer, node)) continue;
    const std::optional<Clamp> clamp = as_clamp(node);
    if (!clamp) continue;
    producer->epilogue.clamp = {static_cast<float>(clamp->lowest),
                                static_cast<float>(clamp->highest)};
    producer->fused_names.push_back(node.name);
    graph.set_output(*producer, 0, node.outputs[0]);
    graph.remove(node);
  }
}

}  // namespace quant8::inline passes
