// A change on one side of a join with no condition meets all rows of the other, as a new result of a subquery
// in the select list does. If those are what a filter leaves of a table, they are stored, or each such change
// would read the table. No statistics say how many are left, so this is done only where the view has a row
// for each of them anyway.
#include <algorithm>

#include "algebra/passes/passes.hpp"
#include "algebra/search.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

class CrossJoins : Builder {
  using Kind = Join::Kind;

 public:
  CrossJoins(const PlanPtr& root, Scalars& scalars, Catalog& catalog)
      : Builder(scalars), catalog_(catalog), traits_(traitsOf(root, scalars)), parents_(parentCounts(root)) {}

  // Each of the plan's rows is in the view.
  PlanPtr rewrite(const PlanPtr& plan) {
    const auto* op = plan->as<Join>();
    if (parents_[plan.get()] > 1) return plan;
    if (op != nullptr && op->kind == Kind::Inner) return innerJoin(plan);
    const bool keeps_left = op != nullptr && (op->kind == Kind::Left || op->kind == Kind::Mark);
    if (!keeps_left && !plan->as<Project>() && !plan->as<UnionAll>()) return plan;
    Plans inputs = plan->inputs;
    for (std::size_t i = 0; i < (keeps_left ? 1 : inputs.size()); ++i) inputs[i] = rewrite(inputs[i]);
    for (std::size_t i = 0; keeps_left && op->conditions.empty() && i < (op->kind == Kind::Left ? 2 : 1);
         ++i) {
      if (changes(plan->inputs[1 - i]) && passesOverRows(inputs[i])) inputs[i] = copyOf(inputs[i]);
    }
    return withSameColumns(plan, std::move(inputs));
  }

 private:
  // Inputs that conditions tie to each other.
  struct Side {
    Plans inputs;
    Exprs conditions{};
  };

  static PlanPtr copyOf(const PlanPtr& rows) { return makePlan(Copy{}, {rows}, rows->columns); }
  bool changes(const PlanPtr& plan) const { return traits_.at(plan.get()).changes; }

  std::vector<Side> sidesOf(const Plan& join) {
    std::vector<Side> sides;
    for (const PlanPtr& input : join.inputs) sides.push_back({{input}});
    for (const Expr condition : join.as<Join>()->conditions) {
      const ColumnSet read = scalars.columnsOf(condition);
      const auto is_read = [&](const PlanPtr& input) { return intersects(read, setOf(input->columns)); };
      Side tied{{}, {condition}};
      std::erase_if(sides, [&](const Side& side) {
        if (std::ranges::none_of(side.inputs, is_read)) return false;
        tied = {concat(std::move(tied.inputs), side.inputs), concat(side.conditions, tied.conditions)};
        return true;
      });
      sides.push_back(std::move(tied));
    }
    return sides;
  }

  PlanPtr innerJoin(const PlanPtr& plan) {
    const auto changing = [&](const Plans& inputs) {
      return std::ranges::count_if(inputs, [&](const PlanPtr& input) { return changes(input); });
    };
    Side all;
    bool is_changed = false;
    for (Side side : sidesOf(*plan)) {
      const Plans before = side.inputs;
      if (side.conditions.empty()) side.inputs = {rewrite(before[0])};
      if (changing(before) < changing(plan->inputs) &&
          std::ranges::any_of(side.inputs, [&](const PlanPtr& input) { return passesOverRows(input); })) {
        side = {{copyOf(before.size() > 1 ? join(Kind::Inner, side.inputs, side.conditions)
                                          : filter(side.inputs[0], side.conditions))}};
      }
      is_changed = is_changed || side.inputs != before;
      all = {concat(std::move(all.inputs), side.inputs), concat(std::move(all.conditions), side.conditions)};
    }
    return is_changed ? select(join(Kind::Inner, all.inputs, all.conditions), plan->columns) : plan;
  }

  // Whether to read its rows is to read others too, which a filter or a subquery rejects.
  bool passesOverRows(const PlanPtr& plan) {
    if (const auto known = passes_over_.find(plan); known != passes_over_.end()) return known->second;
    const auto traits = traits_.find(plan.get());
    return passes_over_[plan] = (traits == traits_.end() || !traits->second.bounded) && rejectsRows(*plan);
  }

  bool rejectsRows(const Plan& plan) {
    Exprs none;
    if (const Plan* leaf = leafOf(plan, none, scalars)) {
      Exprs conditions;
      for (const Plan* node = &plan; node != leaf && !node->as<Recursion>(); node = node->input().get()) {
        Exprs own = node->as<Filter>() ? node->as<Filter>()->conditions : Exprs();
        leafOf(*node, own, scalars);
        conditions = concat(std::move(conditions), own);
      }
      return !conditions.empty() && !(leaf->as<Scan>() && hasIndexFor(*leaf, conditions));
    }
    const auto* op = plan.as<Join>();
    if (plan.as<Filter>() || (op != nullptr && (op->kind == Kind::Semi || op->kind == Kind::Anti)))
      return true;
    if (op != nullptr && op->kind != Kind::Inner) return passesOverRows(plan.input());
    return std::ranges::any_of(plan.inputs, [&](const PlanPtr& input) { return passesOverRows(input); });
  }

  // For all of them.
  bool hasIndexFor(const Plan& scan, const Exprs& conditions) {
    Lookup lookup{.leaf = &scan};
    for (const Expr condition : conditions) {
      const Searches searches = searchesOn({condition}, scan, {}, scalars);
      if (searches.empty()) return false;
      for (const Search& search : searches) {
        const bool is_equality = search.kind == Search::Kind::Equal;
        if (search.op == 0 ||
            (!is_equality && lookup.needs_range && !scalars.same(search.operand, lookup.range[0].operand)))
          return false;
        (is_equality ? lookup.equal : lookup.range).push_back(search);
        lookup.needs_range = !lookup.range.empty();
      }
    }
    std::vector<std::size_t> unused;
    return !catalog_.indexFor(lookup, unused).empty();
  }

  Catalog& catalog_;
  AllTraits traits_;
  std::unordered_map<const Plan*, int> parents_;
  std::unordered_map<PlanPtr, bool> passes_over_;
};

}  // namespace

PlanPtr storeCrossJoinedRows(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  return CrossJoins(plan, scalars, catalog).rewrite(plan);
}

}  // namespace kept::algebra
