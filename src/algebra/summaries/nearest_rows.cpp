// "The last price before each order" pairs an order with all earlier prices, of which a limit or an extreme
// then keeps only the nearest. The other pairs need not be made.
#include "algebra/summaries/one_sided_join.hpp"

namespace kept::algebra {
namespace {

constexpr std::int64_t kMostRows = 1000;  // a change concerns that many rows of the window

// All that an operator reads of its input: the first rows of each group.
struct Wanted {
  Exprs groups;
  Exprs values;  // to sort by
  Keys order;    // their columns only give their types
  std::int64_t rows;
};

class NearestRows : Builder {
 public:
  NearestRows(Scalars& scalars, Catalog& catalog) : Builder(scalars), catalog_(catalog) {}

  PlanPtr rewrite(const PlanPtr& plan) {
    const auto wanted = wantedBy(*plan);
    const PlanPtr fewer = wanted ? cutDown(plan->input(), *wanted) : nullptr;
    return fewer ? withInputs(*plan, {fewer}) : plan;
  }

 private:
  std::optional<Wanted> wantedBy(const Plan& plan) {
    if (const auto* op = plan.as<TopK>()) {
      if (!op->limit || op->with_ties || op->offset > 0 || *op->limit < 1 || *op->limit > kMostRows)
        return std::nullopt;
      return Wanted{references(columnsOf(op->partition)), references(columnsOf(op->order)), op->order,
                    *op->limit};
    }
    const auto* op = plan.as<Aggregate>();
    auto how =
        op != nullptr && op->calls.size() == 1 ? scalars.asAccumulable(op->calls.front()) : std::nullopt;
    if (!how || how->kind != Accumulable::Kind::Extreme) return std::nullopt;
    const Key order = how->descending ? scalars.reversed(how->order) : how->order;
    return Wanted{references(columnsOf(op->keys)), how->arguments, {order}, 1};
  }

  // These give null where they do not apply.
  PlanPtr cutDown(const PlanPtr& plan, Wanted wanted) {
    if (plan->as<Project>()) {
      for (Exprs* exprs : {&wanted.groups, &wanted.values}) *exprs = substitute(*exprs, definitionsOf(*plan));
      const PlanPtr input = cutDown(plan->input(), std::move(wanted));
      return input ? withInputs(*plan, {input}) : nullptr;
    }
    for (std::size_t i = 0; plan->as<Join>() && i < plan->inputs.size(); ++i) {
      auto join = OneSidedJoin::of(plan, i, scalars, catalog_);
      if (const PlanPtr fewer = join ? firstRows(*join, wanted) : nullptr)
        return select(fewer, plan->columns);
    }
    return nullptr;
  }

  // Beside one row of the other inputs, the rows must be in one group, and in an order of their own.
  PlanPtr firstRows(OneSidedJoin& join, const Wanted& wanted) {
    const ColumnSet own = setOf(join.rows->columns);
    Keys order;
    for (std::size_t i = 0; i < wanted.order.size(); ++i) {
      const Expr value = wanted.values[i];
      if (!intersects(scalars.columnsOf(value), own)) continue;
      if (!within(scalars.columnsOf(value), own) || !scalars.isIndexable(wanted.order[i], value) ||
          (order.empty() && !join.isBounded(value)))
        return nullptr;
      order.emplace_back(wanted.order[i]).column = columnFor(join.rows, value);
    }
    if (order.empty() || intersects(reads(wanted.groups), own)) return nullptr;

    const bool descends = order.front().order != scalars.groupingKey(order.front().column).order;
    auto starts = join.bounds;  // the others only cut the rows short
    std::erase_if(starts,
                  [&](const auto& bound) { return (bound.search.kind == Search::Kind::AtMost) != descends; });
    if (starts.empty()) return join.withFirstRows(order, wanted.rows);
    for (Key& key : order) key = scalars.reversed(key);
    return starts.size() == 1 ? join.withNearestRows(starts.front(), order, wanted.rows, {}, {}) : nullptr;
  }

  Catalog& catalog_;
};

}  // namespace

PlanPtr joinNearestRows(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  NearestRows nearest(scalars, catalog);
  return transform(plan, [&](const PlanPtr& node) { return nearest.rewrite(node); });
}

}  // namespace kept::algebra
