// What a plan means: its rows, by nested loops and with no change rule. This is the tests' oracle.
#pragma once

#include <functional>
#include <map>

#include "terms.hpp"

namespace kept::test {

using Tuple = std::vector<Value>;
using Rows = std::vector<Tuple>;
using Bag = std::map<Tuple, std::int64_t>;

void addTo(Bag& bag, const Tuple& row, std::int64_t weight);
Bag bagOf(const Rows& rows);
std::int64_t imageOf(const Tuple& values);
Rows rowsIn(const Bag& bag);
Tuple pick(const Tuple& row, const Columns& columns, const Columns& wanted);

// By the keys, in their directions, with nulls least.
bool precedes(const Tuple& left, const Tuple& right, const Columns& columns, const Keys& order);

struct Database {
  std::map<unsigned, Rows> tables{};  // attribute numbers count from 0
  std::int64_t now = 0;
  std::int64_t before = 0;
};

// For one query, over a database that does not change meanwhile.
class Evaluator {
 public:
  using Leaves =
      std::function<Rows(const Plan&)>;  // gives the rows of Stored and Argument, and all of a Seek's state

  Evaluator(const Database& database, Terms& terms, Leaves leaves = {})
      : database_(database), terms_(terms), leaves_(std::move(leaves)), free_(terms) {}

  Rows rowsOf(const PlanPtr& plan) { return rowsOf(plan, nullptr); }
  Rows aggregate(const Plan& plan, const Rows& input) { return aggregate(plan, input, nullptr); }

 private:
  struct Scope {
    const Columns& columns;
    const Tuple& row;
    const Scope* outer;
  };

  [[nodiscard]] Value valueOf(Expr expr, const Scope* scope) const;
  [[nodiscard]] Tuple valuesOf(const Exprs& exprs, const Scope* scope) const;
  [[nodiscard]] bool holds(const Exprs& conditions, const Scope& scope) const;
  [[nodiscard]] Value resultOf(Expr call, const Columns& columns, const Rows& group,
                               const Scope* outer) const;

  Rows rowsOf(const PlanPtr& plan, const Scope* outer);
  Rows sought(const Plan& plan, const Scope* outer);
  Rows leaf(const Plan& plan);
  Rows rowwise(const Plan& plan, const Scope* outer);
  Rows setOperation(const Plan& plan, const Scope* outer);
  Rows innerJoin(const Plan& plan, const Scope* outer);
  Rows outerJoin(const Plan& plan, const Scope* outer);
  Rows aggregate(const Plan& plan, const Rows& input, const Scope* outer);
  Rows ranked(const Plan& plan, const Scope* outer);
  Rows recursion(const Plan& plan);
  Tuple windowResults(const Plan& plan, const Rows& partition, std::size_t position,
                      const Scope* outer) const;

  const Database& database_;
  Terms& terms_;
  Leaves leaves_;
  FreeColumns free_;
  std::map<PlanPtr, Rows> known_;
  Rows work_table_;
};

}  // namespace kept::test
