// A join rule probes one input with the other's change. PostgreSQL's planner carries a probe through
// filters, projections and joins, but not into a function's results, nor into a UNION ALL whose
// branches do more than scan: those it would compute whole for every change. So it would the few rows that a
// filter leaves of a table, where no condition ties those to the change.
#include "algebra/passes/passes.hpp"
#include "algebra/search.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

bool isPlainScan(const Plan& plan) {
  if (!plan.as<Project>() && !plan.as<UnionAll>()) return plan.as<Scan>() || isStateful(plan);
  return std::all_of(plan.inputs.begin(), plan.inputs.end(),
                     [](const PlanPtr& input) { return isPlainScan(*input); });
}

bool defeatsProbes(const Plan& plan) {
  if (plan.as<Project>() || plan.as<Filter>() || plan.as<Clocked>()) return defeatsProbes(*plan.input());
  return plan.as<Unnest>() || (plan.as<UnionAll>() && !isPlainScan(plan));
}

bool readsSources(const PlanPtr& plan) {
  const auto nodes = nodesOf(plan);
  return std::any_of(nodes.begin(), nodes.end(), [](const Plan* node) {
    return node->as<Scan>() || node->as<Opaque>() || node->as<WorkTable>();
  });
}

// Whether its rows are found only by reading those that a filter rejects.
bool searchesAllRows(const Plan& rows, Scalars& scalars, Catalog& catalog) {
  Exprs conditions;
  Lookup lookup{.leaf = leafOf(rows, conditions, scalars)};
  if (lookup.leaf == nullptr || !(lookup.leaf->as<Scan>() || lookup.leaf->as<Aggregate>())) return false;
  for (const Plan* node = &rows; node != lookup.leaf; node = node->input().get()) {
    Exprs own = node->as<Filter>() ? node->as<Filter>()->conditions : Exprs();
    leafOf(*node, own, scalars);
    conditions = concat(std::move(conditions), own);
  }
  if (conditions.empty() || !lookup.leaf->as<Scan>()) return !conditions.empty();
  for (const Search& search : searchesOn(conditions, *lookup.leaf, {}, scalars)) {
    if (search.op != 0) (search.kind == Search::Kind::Equal ? lookup.equal : lookup.range).push_back(search);
  }
  lookup.needs_range = lookup.equal.empty();
  std::vector<std::size_t> unused;
  return (lookup.equal.empty() && lookup.range.empty()) || catalog.indexFor(lookup, unused).empty();
}

// Whether a change of another input of the join meets all of this one's rows, which may be many.
bool isReadWhole(const Plan& join, std::size_t input, const AllTraits& traits, Scalars& scalars) {
  const Join& op = *join.as<Join>();
  const auto other_changes = [&](const PlanPtr& other) {
    return other != join.inputs[input] && traits.at(other.get()).changes;
  };
  return (op.kind == Join::Kind::Inner || (op.kind == Join::Kind::Left && input < 2)) &&
         !traits.at(join.inputs[input].get()).bounded && std::ranges::any_of(join.inputs, other_changes) &&
         !intersects(Builder(scalars).reads(op.conditions), setOf(join.inputs[input]->columns));
}

}  // namespace

PlanPtr materializeJoinInputs(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  const AllTraits traits = traitsOf(plan, scalars);
  std::unordered_map<PlanPtr, PlanPtr> stored;
  return rebuild(plan, [&](const PlanPtr& old, Plans inputs) {
    for (std::size_t i = 0; old->as<Join>() && i < inputs.size(); ++i) {
      PlanPtr& input = inputs[i];
      if (defeatsProbes(*input)
              ? readsSources(input)
              : isReadWhole(*old, i, traits, scalars) && searchesAllRows(*input, scalars, catalog))
        input = stored.try_emplace(input, makePlan(Copy{}, {input}, input->columns)).first->second;
    }
    return old->as<Join>() ? withInputs(*old, std::move(inputs)) : withChangedInputs(old, std::move(inputs));
  });
}

}  // namespace kept::algebra
