// Three small tables that change at random, and plans over them.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "algebra/passes/passes.hpp"
#include "evaluator.hpp"

namespace kept::test {

using Kind = Join::Kind;

template <class Op>
bool has(const PlanPtr& plan) {
  return std::ranges::any_of(nodesOf(plan),
                             [](const Plan* node) { return std::holds_alternative<Op>(node->op); });
}

struct TestCatalog final : Catalog {
  explicit TestCatalog(Terms& terms) : terms(terms) {}

  bool isUnique(const PlanPtr& /*plan*/, const Columns& /*columns*/) override { return unique; }
  Columns keyOf(const PlanPtr& /*plan*/) override { return {}; }
  // Table 3 has none.
  PrimaryKey primaryKeyOf(const Scan& scan) override {
    return scan.relation == 3 ? PrimaryKey() : PrimaryKey{1, {2}, {terms.newColumn({})}};
  }
  bool isExact(const Key& /*key*/) override { return exact; }
  bool hasManyWriters() override { return false; }
  std::string indexFor(const Lookup& /*lookup*/, std::vector<std::size_t>& /*state_columns*/) override {
    return indexed ? "one" : "";
  }
  void noteFullRead(const char* /*construct*/) override { ++full_reads; }

  Terms& terms;
  bool unique = false;
  bool indexed = false;
  bool exact = false;
  int full_reads = 0;
};

class InMemory : public testing::Test {
 protected:
  // Two values, of which there are few so that rows meet and repeat, and then the key.
  static constexpr int kKeyAttribute = 2;

  void start(unsigned seed);
  void changeDatabase();
  Bag expected(const PlanPtr& plan) { return bagOf(Evaluator(database, terms).rowsOf(plan)); }

  int below(int bound) { return static_cast<int>(random_() % bound); }
  Expr column(const PlanPtr& plan, int position) { return terms.reference(plan->columns.at(position)); }
  Expr equal(Expr left, Expr right) { return terms.call(Function::Equal, {left, right}); }
  Expr greater(Expr left, Expr right) { return terms.call(Function::Greater, {left, right}); }
  Keys by(const PlanPtr& plan, const std::vector<int>& positions);

  PlanPtr table(unsigned relation, std::vector<int> attributes = {0, 1});
  PlanPtr joined(Kind kind, const PlanPtr& left, const PlanPtr& right, Exprs conditions);
  PlanPtr grouped(const PlanPtr& input, Keys keys, Exprs calls);
  // These give the input's columns, and one more.
  PlanPtr unnested(const PlanPtr& input);
  PlanPtr clocked(const PlanPtr& input);
  PlanPtr windowed(const PlanPtr& input, Keys partition, Expr call, Frames frames = Frames::Partition);
  // The first values of `start`, and those that the edges lead to from them, with their depths. For UNION ALL
  // a path has at most three edges.
  PlanPtr reachable(const PlanPtr& start, const PlanPtr& edges, bool all);
  // Two columns, from any operators, lateral joins among them. The plan may read the `outer` columns.
  PlanPtr randomPlan(int depth, const Columns& outer = {});

  Terms terms;
  Builder build{terms};
  TestCatalog catalog{terms};
  Database database;

 private:
  Value randomValue() { return below(5) == 0 ? Value() : below(3); }
  Expr randomColumn(const Columns& columns) { return terms.reference(columns[below(std::ssize(columns))]); }
  Expr randomCondition(const Columns& own, const Columns& others);
  Expr randomCall(const Columns& columns);
  PlanPtr randomJoin(const PlanPtr& left, int depth, const Columns& outer);
  PlanPtr randomOperator(const PlanPtr& input, int depth, const Columns& outer);
  template <class Op>
  PlanPtr withColumn(Op op, const PlanPtr& input) {
    return makePlan(std::move(op), {input}, concat(input->columns, {terms.newColumn({})}));
  }

  std::mt19937 random_;
  std::int64_t last_key_ = 0;
};

}  // namespace kept::test
