// A join that gives each row all of an input's rows on one side of it, as "the prices before each order"
// does.
#pragma once

#include "algebra/passes/passes.hpp"

namespace kept::algebra {

class OneSidedJoin : Builder {
 public:
  struct Bound {
    Expr condition;
    Expr value;  // the input's side, as written
    Search search;
    // Whether the rows that pass lie together in the value's order. Against an instant, local times need not.
    bool is_in_order;
  };

  // Nothing unless the conditions are equalities and bounds on one value, and pair many rows with many.
  static std::optional<OneSidedJoin> of(const PlanPtr& join, std::size_t input, Scalars& scalars,
                                        Catalog& catalog);

  [[nodiscard]] bool isBounded(Expr value) const;
  // The join, with the first rows of each of the input's groups in its place. Null if it cannot be made.
  PlanPtr withFirstRows(const Keys& order, std::int64_t count);
  // The join, where a row meets only the `count` rows that lie nearest to its bound. The order goes towards
  // that. Null if it cannot be made. `results` are for running calls in that order, which the join then has
  // too.
  PlanPtr withNearestRows(const Bound& bound, const Keys& order, std::int64_t count, const Exprs& calls,
                          const Columns& results);

  PlanPtr rows;  // the input's, and any columns that are added for an order
  std::vector<Bound> bounds;

 private:
  OneSidedJoin(PlanPtr join, std::size_t input, Scalars& scalars);

  [[nodiscard]] std::optional<Equality> sidesOf(Expr bound) const;
  bool take(Expr condition);
  bool pairsManyRows(Catalog& catalog);
  PlanPtr over(PlanPtr input, const Exprs& added);

  PlanPtr join_;
  std::size_t input_;
  Keys groups_;
  Exprs matched_;  // what those are equal to
};

}  // namespace kept::algebra
