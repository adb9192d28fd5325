#include "../memory/fixture.hpp"

namespace kept::test {
namespace {

class Passes : public InMemory {
 protected:
  bool hasLateralJoin(const PlanPtr& plan) {
    FreeColumns free(terms);
    return std::ranges::any_of(nodesOf(plan), [&](const Plan* node) {
      return node->as<Join>() && !free.of(node->inputs[1]).empty();
    });
  }

  PlanPtr matched(const PlanPtr& plan, bool unique) {
    catalog.unique = unique;
    return addMatchers(plan, terms, catalog);
  }

  const PlanPtr r = table(1);
  const PlanPtr s = table(2);
  const Expr same_first = equal(column(r, 0), column(s, 0));
};

TEST_F(Passes, EachKeepsTheRowsAndColumnsOfRandomPlans) {
  std::map<std::string, int> rewritten;
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    start(seed);
    PlanPtr plan = randomPlan(3);
    const Bag rows = expected(plan);
    const auto check = [&](const char* pass, const PlanPtr& result) {
      SCOPED_TRACE(testing::Message() << pass << ", seed " << seed);
      EXPECT_EQ(result->columns, plan->columns);
      EXPECT_EQ(expected(result), rows);
      rewritten[pass] += std::exchange(plan, result) != result && !rows.empty() ? 1 : 0;
    };
    check("expandCompounds", expandCompounds(plan, terms));
    EXPECT_FALSE(has<SetOperation>(plan)) << seed;
    check("pruneColumns", pruneColumns(plan, terms, Joins::KeepColumns));
    check("decorrelate", decorrelate(plan, terms));
    EXPECT_FALSE(hasLateralJoin(plan)) << seed;
    check("pushFilters", pushFilters(plan, terms));
    check("addMatchers", matched(plan, false));
    check("chooseAccumulators", chooseAccumulators(plan, terms));
    check("limitQueries", limitQueries(plan, terms, {.repeats = 0, .joined = 1}));
    check("materializeJoinInputs", materializeJoinInputs(plan));
    check("narrowing", pruneColumns(plan, terms, Joins::Narrow));
    check("addOrders", addOrders(plan, terms, catalog));
    check("addIndexes", addIndexes(plan, terms, catalog));
  }
  for (const auto& [pass, count] : rewritten) EXPECT_GT(count, 20) << pass;
}

TEST_F(Passes, ACorrelatedCountOfNoRowsIsZero) {
  database.tables = {{1, {{1, 1}, {Value(), 1}, {2, 1}}}, {2, {{1, 1}}}};
  for (const Expr condition : {same_first, greater(column(r, 0), column(s, 0))}) {
    const PlanPtr count = grouped(filter(s, {condition}), {}, {terms.call(Function::Count)});
    const PlanPtr plan = decorrelate(build.select(join(Kind::Inner, {r, count}, {}), count->columns), terms);
    EXPECT_FALSE(hasLateralJoin(plan));
    EXPECT_EQ(expected(plan), (Bag{{{0}, 2}, {{1}, 1}}));
  }
}

TEST_F(Passes, AConditionMovesToItsOwnInput) {
  const Exprs conditions{same_first, greater(column(s, 1), terms.integer(0))};
  const PlanPtr plan = pushFilters(filter(join(Kind::Inner, {r, s}, {}), conditions), terms);
  ASSERT_TRUE(plan->as<Join>());
  EXPECT_EQ(plan->as<Join>()->conditions.size(), 1U);
  EXPECT_FALSE(has<Filter>(plan->inputs[0]));
  EXPECT_TRUE(has<Filter>(plan->inputs[1]));
}

TEST_F(Passes, ABoundOnARankIsALimit) {
  const PlanPtr ranks = windowed(r, by(r, {0}), terms.call(Function::Rank));
  const PlanPtr plan = filter(ranks, {greater(terms.integer(2), column(ranks, 2))});
  const PlanPtr pushed = pushFilters(plan, terms);
  EXPECT_TRUE(has<TopK>(pushed));
  for (unsigned seed = 0; seed < 30; ++seed) {
    start(seed);
    EXPECT_EQ(expected(pushed), expected(plan)) << seed;
  }
}

// The most tables and states that any operator's query names.
std::size_t largestQuery(const PlanPtr& root) {
  std::unordered_map<const Plan*, std::size_t> sizes;
  std::size_t largest = 0;
  for (const Plan* node : nodesOf(root)) {
    std::size_t size = node->inputs.empty() ? 1 : 0;
    for (const PlanPtr& input : node->inputs) size += isStateful(*input) ? 1 : sizes[input.get()];
    largest = std::max(largest, sizes[node] = size);
  }
  return largest;
}

TEST_F(Passes, ASubplanThatDoublesAtEachLevelIsStoredNowAndThen) {
  PlanPtr plan = r;
  for (int level = 1; level <= 30; ++level) {
    plan = makePlan(UnionAll{}, {plan, plan}, build.newColumns(Exprs(2)));
    const PlanPtr limited = limitQueries(plan, terms);
    EXPECT_LE(largestQuery(limited), 8U);
    EXPECT_EQ(nodesOf(limited).size() - nodesOf(plan).size(), (level - 1) / 3);
  }
}

TEST_F(Passes, ALongChainOfJoinsIsStoredNowAndThen) {
  PlanPtr plan = r;
  for (int joins = 1; joins <= 100; ++joins) {
    const PlanPtr next = table(2);
    plan = joined(Kind::Semi, plan, next, {equal(column(r, 0), column(next, 0))});
    const PlanPtr limited = limitQueries(plan, terms);
    EXPECT_LE(largestQuery(limited), 33U);
    EXPECT_EQ(nodesOf(limited).size() - nodesOf(plan).size(), (joins - 1) / 32);
  }
}

TEST_F(Passes, AScanReadsOnlyWhatIsUsed) {
  const PlanPtr plan = pruneColumns(build.project(r, {column(r, 1)}), terms, Joins::Narrow);
  EXPECT_EQ(nodesOf(plan).front()->as<Scan>()->attributes, std::vector{1});
}

TEST_F(Passes, AnUnusedAggregateSubqueryIsDropped) {
  const PlanPtr count = grouped(filter(s, {same_first}), {}, {terms.call(Function::Count)});
  const PlanPtr both = join(Kind::Inner, {r, count}, {});
  EXPECT_FALSE(has<Join>(pruneColumns(build.select(both, r->columns), terms, Joins::KeepColumns)));
  EXPECT_TRUE(has<Join>(pruneColumns(both, terms, Joins::KeepColumns)));
}

TEST_F(Passes, MatchedValuesAreStoredUnlessTheyAreUnique) {
  const PlanPtr plan = joined(Kind::Semi, r, s, {same_first});
  EXPECT_TRUE(has<Aggregate>(matched(plan, false)));
  EXPECT_FALSE(has<Aggregate>(matched(plan, true)));
}

TEST_F(Passes, TotalsStandBesideACallThatReadsOtherColumns) {
  const Expr sum = terms.sum(column(r, 1));
  const auto beside = [&](int position) {
    return chooseAccumulators(grouped(r, {}, {sum, terms.call(Function::Product, {column(r, position)})}),
                              terms);
  };
  EXPECT_TRUE(has<Totals>(chooseAccumulators(grouped(r, {}, {sum}), terms)));
  EXPECT_TRUE(has<Totals>(beside(0)));
  EXPECT_FALSE(has<Totals>(beside(1)));
}

TEST_F(Passes, AnIndexIsMadeOnlyWhereNoneServesAndOneIsProbed) {
  const auto indexes = [&](const PlanPtr& plan) {
    return std::ranges::count_if(nodesOf(addIndexes(plan, terms, catalog)),
                                 [](const Plan* node) { return node->as<Index>(); });
  };
  const PlanPtr constant = makePlan(Values{{{terms.integer(1)}}}, {}, build.newColumns(Exprs(1)));
  EXPECT_EQ(indexes(join(Kind::Inner, {r, s}, {same_first})), 2);
  EXPECT_EQ(indexes(join(Kind::Inner, {r, constant}, {equal(column(r, 0), column(constant, 0))})), 0);
  catalog.indexed = true;
  EXPECT_EQ(indexes(join(Kind::Inner, {r, s}, {same_first})), 0);
  EXPECT_EQ(catalog.full_reads, 0);
  EXPECT_EQ(indexes(join(Kind::Inner, {r, s}, {terms.call(Function::Differ, {column(r, 0), column(s, 0)})})),
            0);
  EXPECT_EQ(catalog.full_reads, 1);
}

TEST_F(Passes, OnlyWhatNoIndexReachesIsCopied) {
  EXPECT_FALSE(has<Copy>(materializeJoinInputs(join(Kind::Inner, {r, s}, {same_first}))));
  EXPECT_TRUE(has<Copy>(materializeJoinInputs(join(Kind::Inner, {r, unnested(s)}, {same_first}))));
}

}  // namespace
}  // namespace kept::test
