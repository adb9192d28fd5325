#include "engine/probes.hpp"

#include <map>

#include "algebra/build.hpp"
#include "query/aggregate_calls.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

class Tracer {
 public:
  explicit Tracer(const query::Expressions& expressions) : expressions_(expressions) {}

  void visit(const algebra::Plan& node) {
    if (const auto* join = node.as<algebra::Join>()) {
      joinOn(node, join->conditions);
      joinOn(node, join->match_conditions);
    } else if (const auto* clocked = node.as<algebra::Clocked>()) {
      const algebra::ColumnSet compared = expressions_.columnsOf(clocked->predicate);
      if (compared.size() == 1) trace(*node.input(), {*compared.begin()});
    } else if (isStateful(node) && readsGroups(node)) {
      algebra::Columns columns = columnsOf(groupKeys(node));
      if (const auto* top = node.as<algebra::TopK>();
          top != nullptr && columns.empty() && keepsOrder(*node.input()))
        columns = columnsOf(top->order);
      if (!columns.empty()) trace(*node.input(), columns);
    }
  }

  std::vector<Probe> probes;

 private:
  // Whether an index below could give the rows in order.
  static bool keepsOrder(const algebra::Plan& node) {
    return node.as<algebra::Scan>() || isStateful(node) ||
           ((node.as<algebra::Project>() || node.as<algebra::Filter>()) && keepsOrder(*node.input()));
  }

  static bool readsGroups(const algebra::Plan& node) {
    const auto* op = node.as<algebra::Aggregate>();
    return op == nullptr || !op->accumulated || std::ranges::any_of(op->calls, query::isExtreme);
  }

  [[nodiscard]] std::optional<algebra::ColumnId> bareColumn(algebra::Expr expr) const {
    const auto* node = pg::as<Node>(expr.handle);
    while (IsA(node, RelabelType)) node = pg::as<Node>(pg::as<RelabelType>(node)->arg);
    return expressions_.asColumn({node});
  }

  static const algebra::Plan* inputWith(const algebra::Plan& node, const algebra::ColumnSet& columns) {
    for (const algebra::PlanPtr& input : node.inputs) {
      if (algebra::intersects(algebra::setOf(input->columns), columns)) return input.get();
    }
    return nullptr;
  }

  void joinOn(const algebra::Plan& node, const algebra::Exprs& conditions) {
    std::vector<std::pair<std::pair<const algebra::Plan*, const algebra::Plan*>, algebra::Columns>> by_inputs;
    const auto side = [&](algebra::Expr own, algebra::Expr other) {
      const auto column = bareColumn(own);
      if (!column) return;
      const std::pair inputs(inputWith(node, {*column}), inputWith(node, expressions_.columnsOf(other)));
      if (inputs.first == nullptr || inputs.second == nullptr || inputs.first == inputs.second) return;
      auto known = std::ranges::find(by_inputs, inputs, &decltype(by_inputs)::value_type::first);
      if (known == by_inputs.end()) known = by_inputs.insert(known, {inputs, {}});
      known->second.push_back(*column);
    };
    for (const algebra::Expr condition : conditions) {
      const auto sides = expressions_.asEquality(condition);
      if (!sides) continue;
      side(sides->left, sides->right);
      side(sides->right, sides->left);
    }
    for (const auto& [inputs, columns] : by_inputs) trace(*inputs.first, columns);
  }

  void trace(const algebra::Plan& node, const algebra::Columns& wanted) {
    Probe probe{&node, {}};
    for (const algebra::ColumnId column : wanted) {
      const std::size_t position = std::ranges::find(node.columns, column) - node.columns.begin();
      if (position < node.columns.size() && std::ranges::count(probe.positions, position) == 0)
        probe.positions.push_back(position);
    }
    if (probe.positions.empty() || !traced_.insert(probe).second) return;
    const bool is_map = node.as<algebra::Materialize>() && !groupKeys(node).empty();
    if (node.as<algebra::Scan>() || (isStateful(node) && !is_map)) return probes.push_back(probe);
    for (const algebra::PlanPtr& input : node.inputs) {
      algebra::Columns below;
      for (const std::size_t position : probe.positions) {
        const auto* project = node.as<algebra::Project>();
        const auto column = project != nullptr
                                ? bareColumn(project->values[position])
                                : (node.as<algebra::UnionAll>() ? *input : node).columns[position];
        if (column) below.push_back(*column);
      }
      trace(*input, below);
    }
  }

  const query::Expressions& expressions_;
  std::set<Probe> traced_;
};

}  // namespace

std::vector<Probe> probesOf(const algebra::PlanPtr& root, const query::Expressions& expressions) {
  Tracer tracer(expressions);
  for (const algebra::Plan* node : nodesOf(root)) tracer.visit(*node);
  return tracer.probes;
}

}  // namespace kept::engine
