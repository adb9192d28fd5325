#include "algebra/time/horizon.hpp"

#include "algebra/search.hpp"

namespace kept::algebra {
namespace {

class CutoffFinder : Builder {
 public:
  CutoffFinder(const PlanPtr& root, Scalars& scalars) : Builder(scalars), parents_(parentCounts(root)) {}

  // Only the plan's rows for which the condition holds are of use.
  void follow(const PlanPtr& plan, Expr condition) {
    if (parents_.at(plan.get()) > 1) return;
    if (Exprs none; leafOf(*plan, none, scalars) != nullptr) return noteCutoff(*plan, condition);
    if (const auto* op = plan->as<Clocked>())
      return follow(plan->input(), scalars.substitute(condition, {{plan->columns.back(), op->predicate}}));
    if (plan->as<Project>() || plan->as<Filter>())
      return follow(plan->input(), scalars.substitute(condition, definitionsOf(*plan)));
    const auto* join = plan->as<Join>();
    if (join == nullptr || join->kind == Join::Kind::Full) return;
    for (std::size_t i = 0; i < (join->kind == Join::Kind::Inner ? plan->inputs.size() : 1); ++i) {
      if (intersects(scalars.columnsOf(condition), setOf(plan->inputs[i]->columns)))
        follow(plan->inputs[i], condition);
    }
  }

  std::unordered_map<const Plan*, Cutoff> cutoffs;

 private:
  // An expression could fail on a row that the query never computes it for.
  void noteCutoff(const Plan& leaf, Expr condition) {
    const auto own = scalars.cutoffOfOwnDays(condition);
    if (own && within(scalars.columnsOf(own->position), setOf(leaf.columns))) cutoffs[&leaf] = *own;
    for (const Search& search : scalars.searchesOf(condition, setOf(leaf.columns))) {
      if (search.horizon && scalars.asColumn(search.operand)) cutoffs[&leaf] = {search.own, *search.horizon};
    }
  }

  std::unordered_map<const Plan*, int> parents_;
};

}  // namespace

std::optional<Linear> furtherOf(std::optional<Linear> first, std::optional<Linear> second) {
  if (!first || !second || first->rate != second->rate) return std::nullopt;
  return (first->offset < second->offset) == (first->rate > 0) ? first : second;
}

std::unordered_map<const Plan*, Cutoff> cutoffsOf(const PlanPtr& root, Scalars& scalars) {
  const std::vector<const Plan*> nodes = nodesOf(root);
  if (std::ranges::none_of(nodes, [](const Plan* node) { return node->as<Clocked>(); })) return {};
  CutoffFinder finder(root, scalars);
  for (const Plan* node : nodes) {
    const auto* filter = node->as<Filter>();
    for (const Expr condition : filter != nullptr ? filter->conditions : Exprs()) {
      if (scalars.asColumn(condition)) finder.follow(node->input(), condition);
    }
  }
  return finder.cutoffs;
}

PlanPtr makeHorizon(Scalars& scalars) {
  return makePlan(Horizon{scalars.timePosition()}, {}, {scalars.newColumn(scalars.timePosition())});
}

PlanPtr withinCutoff(const PlanPtr& rows, const Cutoff& cutoff, const PlanPtr& horizon,
                     const Columns& columns, Scalars& scalars) {
  Builder build(scalars);
  const PlanPtr time = build.project(horizon, build.references(horizon->columns));
  const Expr limit = scalars.linear(scalars.reference(time->columns.front()), cutoff.bound);
  const Expr is_within = cutoff.bound.rate > 0 ? scalars.inOrder(limit, cutoff.position)
                                               : scalars.inOrder(cutoff.position, limit);
  return makePlan(Join{.conditions = {is_within}, .is_cutoff = true}, {rows, time}, columns);
}

}  // namespace kept::algebra
