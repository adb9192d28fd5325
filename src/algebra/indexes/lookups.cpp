// Lists the lookups that the rules will make, finds a path for each, and names what is left to read all of an
// input.
#include <algorithm>

#include "algebra/bounds.hpp"
#include "algebra/indexes/counts.hpp"
#include "algebra/indexes/join_tree.hpp"
#include "algebra/indexes/own_indexes.hpp"
#include "algebra/search.hpp"

namespace kept::algebra {
namespace {

class Indexer : Builder {
  using Kind = Search::Kind;

 public:
  Indexer(const PlanPtr& root, Scalars& scalars, Catalog& catalog)
      : Builder(scalars),
        catalog_(catalog),
        traits_(traitsOf(root, scalars)),
        finder_(traits_, scalars, catalog),
        maker_(root, scalars, catalog) {}

  PlanPtr withIndexes(const PlanPtr& root) {
    for (const Plan* node : nodesOf(root)) planLookups(*node);
    CountsMaker counts(root, finder_.paths, scalars, catalog_);
    return rebuild(root,
                   [&](const PlanPtr& old, Plans inputs) { return rewrite(old, std::move(inputs), counts); });
  }

 private:
  void planLookups(const Plan& plan) {
    const bool sums_up = plan.as<Aggregate>() || plan.as<TopK>();
    if (readsOneSide(sums_up ? *plan.input() : plan, references(columnsOf(groupKeys(plan)))))
      catalog_.noteFullRead("a total or a limit over all rows on one side of a bound");
    if (const auto* op = plan.as<Join>()) {
      if (!(op->kind == Join::Kind::Inner ? planInnerJoin(plan) : planOuterJoin(plan)))
        catalog_.noteFullRead("a join on a condition that no index can serve");
    } else if (const auto* clocked = plan.as<Clocked>()) {
      if (!planClocked(plan, clocked->predicate) && !scalars.movesInSteps(clocked->predicate))
        catalog_.noteFullRead("a comparison with the time that no index can serve");
    } else if (const char* construct = groupReader(plan)) {
      if (!finder_.trace(plan.input(), searchesOn(groupKeys(plan), scalars), true))
        catalog_.noteFullRead(construct);
    }
  }

  PlanPtr rewrite(const PlanPtr& old, Plans inputs, CountsMaker& counts) {
    if (const auto found = domains_.find(old.get()); found != domains_.end()) {
      const PlanPtr domain = domainOf(inputs.front(), found->second);
      inputs.push_back(makePlan(Totals{*domain->as<Aggregate>()}, domain->inputs, domain->columns));
    }
    PlanPtr plan = counts.rewrite(*old, withSameColumns(old, std::move(inputs)));
    if (const auto found = only_tested_.find(old.get()); found != only_tested_.end()) {
      Join op = *old->as<Join>();
      op.only_tested = found->second;
      plan = makePlan(std::move(op), plan->inputs, plan->columns);
    }
    const auto found = finder_.paths.find(old.get());
    return found == finder_.paths.end() ? plan : maker_.withPaths(*old, plan, found->second);
  }

  // A rule seeks the rows between an old bound and its new one.
  Substitution movedBounds(const Plan& plan) {
    Substitution ranges;
    const std::size_t count = plan.inputs.size();
    for (std::size_t i = plan.as<Join>()->kind == Join::Kind::Inner ? 0 : count - 1; i < count; ++i) {
      if (const auto bound = boundOf(plan, i, scalars))
        ranges[bound->bounds.front()] =
            scalars.betweenBounds(bound->comparison, renaming(bound->bounds, bound->bounds)).front();
    }
    return ranges;
  }

  // Whether a new group, or a new row of a domain, reads all rows on one side of a bound, as it does in
  // `(SELECT avg(x) FROM t WHERE at < outer.at)`.
  bool readsOneSide(const Plan& plan, const Exprs& groups) {
    if (isStateful(plan) || !traits_.at(&plan).multiplies) return false;
    ColumnSet outer;
    for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
      const Plan& input = *plan.inputs[i];
      const Exprs below = substitute(groups, definitionsOf(plan, i));
      const bool gives_groups = intersects(reads(below), setOf(input.columns));
      if (gives_groups && readsOneSide(input, below)) return true;
      if ((gives_groups || traits_.at(&input).has_domain) && !traits_.at(&input).bounded)
        outer.merge(setOf(input.columns));
    }
    const auto is_read_by_half = [&](const PlanPtr& input) {
      const Searches searches = searchesOn(plan.as<Join>()->conditions, *input, outer, scalars);
      return !traits_.at(input.get()).bounded && !intersects(outer, setOf(input->columns)) &&
             !searches.empty() && !isNarrow(searches) &&
             std::ranges::count(searches, Kind::Other, &Search::kind) == 0;
    };
    return !outer.empty() && plan.as<Join>() && plan.as<Join>()->kind <= Join::Kind::Left &&
           std::ranges::any_of(plan.inputs, is_read_by_half);
  }

  // Names an operator that reads a group's rows again.
  const char* groupReader(const Plan& plan) {
    if (const auto* op = plan.as<Totals>()) {
      for (std::size_t i = 0; i < op->calls.size(); ++i) {
        if (op->orders[i] == 0 &&
            scalars.asAccumulable(op->calls[i]).value().kind == Accumulable::Kind::Extreme)
          return "a min or max whose values cannot be stored in order";
      }
      return nullptr;
    }
    if (plan.as<Aggregate>()) return "an aggregate whose value is made of every row";
    if (plan.as<Window>() && !plan.as<OrderedWindow>())
      return "a window whose rows cannot be stored in order";
    const auto* top = plan.as<TopK>();
    if (top == nullptr || top->by_index || plan.inputs.size() > 1) return nullptr;
    return top->limit ? "a limit whose rows cannot be stored in order" : "an OFFSET without a LIMIT";
  }

  bool planClocked(const Plan& plan, Expr predicate) {
    const Columns parameters = scalars.timeParameters(predicate);
    const Columns values = newColumns(references(parameters));
    const Crossings crossings = scalars.changedWithTime(predicate, renaming(parameters, values));
    Searches by_parameters;
    if (!parameters.empty()) {
      domains_[&plan] = parameters;
      const Expr image = scalars.image(parameters);
      const ColumnId tag = scalars.newColumn(image);
      const Expr same =
          scalars.withOperands(scalars.equalAs(scalars.imageKey(tag), tag), {image, scalars.reference(tag)});
      by_parameters = searchesOn({same}, *plan.input(), {tag}, scalars);
    }
    bool served = true;
    for (const Expr range : crossings.ranges.empty() ? crossings.all() : crossings.ranges) {
      const Searches searches =
          concat(searchesOn({range}, *plan.input(), setOf(values), scalars), by_parameters);
      served = finder_.trace(plan.input(), searches, true) && served;
    }
    return served || scalars.columnsOf(predicate).empty();
  }

  bool changes(const PlanPtr& input) const { return traits_.at(input.get()).changes; }

  // These answer whether each input's change can reach the inputs that conditions tie it to.
  bool planInnerJoin(const Plan& plan) {
    JoinTrees trees(plan.inputs, plan.as<Join>()->conditions, movedBounds(plan), finder_, scalars);
    bool served = true;
    for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
      if (!changes(plan.inputs[i])) continue;
      JoinTree tree = trees.from(i);
      served = served && tree.is_served;
      if (!tree.only_tested.empty()) only_tested_[&plan][i] = std::move(tree.only_tested);
    }
    return served;
  }

  // The rule looks up the matches of the rows that it has found, whether or not their own input changes.
  bool planOuterJoin(const Plan& plan) {
    const Join& op = *plan.as<Join>();
    const auto both_ways = [&](const PlanPtr& right, const Exprs& conditions, const Substitution& moves) {
      JoinTrees trees({plan.input(), right}, conditions, moves, finder_, scalars);
      const bool finds_right = trees.from(0).is_served || !changes(plan.input());
      return (!changes(right) || trees.from(1).is_served) && finds_right;
    };
    if (op.kind != Join::Kind::Left) return both_ways(plan.inputs[1], op.conditions, movedBounds(plan));
    const bool pairs = both_ways(plan.inputs[1], op.conditions, {});
    return both_ways(plan.inputs[2], op.match_conditions, movedBounds(plan)) && pairs;
  }

  Catalog& catalog_;
  AllTraits traits_;
  PathFinder finder_;
  IndexMaker maker_;
  std::unordered_map<const Plan*, Columns> domains_;
  std::unordered_map<const Plan*, Join::Positions> only_tested_;
};

}  // namespace

PlanPtr addIndexes(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  return Indexer(plan, scalars, catalog).withIndexes(plan);
}

}  // namespace kept::algebra
