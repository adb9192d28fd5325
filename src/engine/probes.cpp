#include "engine/probes.hpp"

#include <set>

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

// Follows an operator's lookup down to the sources and states that answer it.
class Tracer {
 public:
  explicit Tracer(const delta::Circuit& circuit) : circuit_(circuit) {}

  void trace(const algebra::Plan& node, const algebra::Exprs& values) {
    Probe probe{&node, {}};
    for (const algebra::Expr value : values) {
      const std::size_t position = std::ranges::find(node.columns, bareColumn(value)) - node.columns.begin();
      if (position < node.columns.size() && std::ranges::count(probe.positions, position) == 0)
        probe.positions.push_back(position);
    }
    if (probe.positions.empty() || !traced_.insert(probe).second) return;
    if (node.as<algebra::Scan>() || circuit_.operatorAt(node).servesReads()) return probes.push_back(probe);

    const auto* project = node.as<algebra::Project>();
    for (const algebra::PlanPtr& input : node.inputs) {
      const algebra::Columns& columns = (node.as<algebra::UnionAll>() ? *input : node).columns;
      algebra::Exprs below;
      for (const std::size_t position : probe.positions)
        below.push_back(project != nullptr ? project->values[position]
                                           : circuit_.scalars().reference(columns[position]));
      trace(*input, below);
    }
  }

  std::vector<Probe> probes;

 private:
  [[nodiscard]] algebra::ColumnId bareColumn(algebra::Expr expr) const {
    const auto* node = pg::as<Node>(expr.handle);
    while (IsA(node, RelabelType)) node = pg::as<Node>(pg::as<RelabelType>(node)->arg);
    return circuit_.scalars().asColumn({node}).value_or(0);
  }

  const delta::Circuit& circuit_;
  std::set<Probe> traced_;
};

}  // namespace

std::vector<Probe> probesOf(const delta::Circuit& circuit) {
  Tracer tracer(circuit);
  for (const algebra::Plan* node : algebra::nodesOf(circuit.root())) {
    for (const delta::Lookup& lookup : circuit.operatorAt(*node).lookups(circuit.scalars()))
      tracer.trace(*lookup.input, lookup.values);
  }
  return tracer.probes;
}

}  // namespace kept::engine
