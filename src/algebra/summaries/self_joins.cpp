// "No row of its group comes after it" is how the latest row of each group is often asked for. As an anti
// join that would store the table twice, and it is a limit of one with ties, beside the rows that have a
// null.
#include <algorithm>

#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

// A plan that only filters and projects a table, in terms of that.
struct TableRows {
  PlanPtr scan;
  Exprs conditions{};
  Exprs values{};
};

class SelfJoin : Builder {
 public:
  explicit SelfJoin(Scalars& scalars) : Builder(scalars) {}

  // Null if it is no such join.
  PlanPtr asLimit(const Plan& plan) {
    const auto left = tableRows(plan.inputs[0]);
    const auto right = tableRows(plan.inputs[1]);
    const auto as_left = left && right ? sameColumns(*right->scan, *left->scan) : std::nullopt;
    if (!as_left) return nullptr;
    const Exprs shared = substitute(right->conditions, *as_left);
    if (!std::ranges::all_of(shared, [&](Expr each) { return contains(left->conditions, each); }))
      return nullptr;

    Substitution values = definitions(*plan.inputs[0], left->values);
    const Substitution right_values = definitions(*plan.inputs[1], substitute(right->values, *as_left));
    values.insert(right_values.begin(), right_values.end());
    PlanPtr rows = filter(left->scan, shared);
    const auto first = limitFor(plan, values, rows);
    if (!first) return nullptr;

    const Expr any_null = anyIsNull(references(columnsOf(concat(first->partition, first->order))));
    const PlanPtr leading = makePlan(*first, {filter(rows, {scalars.negate(any_null)})}, rows->columns);
    Exprs others = left->conditions;
    std::erase_if(others, [&](Expr each) { return contains(shared, each); });
    const PlanPtr unmatched = makePlan(UnionAll{}, {filter(rows, {any_null}), leading}, rows->columns);
    return makePlan(Project{left->values}, {filter(unmatched, others)}, plan.columns);
  }

 private:
  static Substitution definitions(const Plan& plan, const Exprs& values) {
    Substitution all;
    for (std::size_t i = 0; i < values.size(); ++i) all[plan.columns[i]] = values[i];
    return all;
  }

  std::optional<TableRows> tableRows(const PlanPtr& plan) {
    if (plan->as<Scan>()) return TableRows{plan, {}, references(plan->columns)};
    auto rows = plan->as<Filter>() || plan->as<Project>() ? tableRows(plan->input()) : std::nullopt;
    if (!rows) return std::nullopt;
    const Substitution below = definitions(*plan->input(), rows->values);
    if (const auto* op = plan->as<Project>()) rows->values = substitute(op->values, below);
    if (const auto* op = plan->as<Filter>())
      rows->conditions = concat(rows->conditions, substitute(op->conditions, below));
    return rows;
  }

  std::optional<Substitution> sameColumns(const Plan& from, const Plan& to) {
    const Scan& own = *from.as<Scan>();
    const Scan& other = *to.as<Scan>();
    if (own.relation != other.relation || own.with_children != other.with_children) return std::nullopt;
    Substitution columns;
    for (std::size_t i = 0; i < own.attributes.size(); ++i) {
      const auto found = std::ranges::find(other.attributes, own.attributes[i]);
      if (found == other.attributes.end()) return std::nullopt;
      columns[from.columns[i]] = scalars.reference(to.columns[found - other.attributes.begin()]);
    }
    return columns;
  }

  // Each condition must compare a value of the one row with the same of the other. `rows` gets those values.
  std::optional<TopK> limitFor(const Plan& plan, const Substitution& values, PlanPtr& rows) {
    const auto is_of = [&](Expr side, std::size_t input) {
      const ColumnSet read = scalars.columnsOf(side);
      return !read.empty() && within(read, setOf(plan.inputs[input]->columns));
    };
    TopK first{.limit = 1, .with_ties = true};
    for (const Expr condition : plan.as<Join>()->conditions) {
      const auto inequality = scalars.asInequality(condition);
      const auto sides = inequality ? inequality->sides : scalars.asEquality(condition);
      if (!sides || (inequality && !inequality->strict)) return std::nullopt;
      const bool own_first = is_of(sides->left, 0);
      const Expr value = scalars.substitute(sides->left, values);
      if (!is_of(sides->left, own_first ? 0 : 1) || !is_of(sides->right, own_first ? 1 : 0) ||
          !scalars.same(value, scalars.substitute(sides->right, values)))
        return std::nullopt;
      const Key key = scalars.groupingKey(columnFor(rows, value));
      if (inequality && !scalars.isIndexable(key, value)) return std::nullopt;
      inequality
          ? first.order.push_back(own_first == inequality->left_is_smaller ? scalars.reversed(key) : key)
          : first.partition.push_back(key);
    }
    return first.order.size() == 1 ? std::optional(first) : std::nullopt;
  }
};

}  // namespace

PlanPtr limitSelfJoins(const PlanPtr& plan, Scalars& scalars) {
  return transform(plan, [&](const PlanPtr& node) {
    const auto* op = node->as<Join>();
    const PlanPtr limit = op && op->kind == Join::Kind::Anti ? SelfJoin(scalars).asLimit(*node) : nullptr;
    return limit ? limit : node;
  });
}

}  // namespace kept::algebra
