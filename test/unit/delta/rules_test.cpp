// Each rule against its equation, Δf = f(X') − f(X), on seeded random changes.
#include "../memory/engine.hpp"
#include "../memory/fixture.hpp"

namespace kept::test {
namespace {

class Rules : public InMemory {
 protected:
  struct Work {
    int changes = 0;
    int recomputes = 0;
    int probes = 0;
    int probes_to_fill = 0;
    int ordered_queries = 0;
  };

  PlanPtr prepared(const PlanPtr& plan) { return prepareForMaintenance(plan, terms, catalog); }

  Work follow(const PlanPtr& plan, int batches, std::size_t most_searched = kMostSearchedRelations) {
    delta::Circuit circuit(prepared(plan), terms);
    MemoryEngine engine(circuit, database, terms);
    engine.most_searched = most_searched;
    circuit.rebuildStates(engine);
    const delta::ChangePtr first = engine.newChange(plan->columns);
    circuit.readRows(engine, *first);
    Bag view = contentOf(first);
    EXPECT_EQ(view, expected(plan));

    Work work{.probes_to_fill = engine.probes};
    for (int batch = 0; batch < batches && !HasFailure(); ++batch) {
      changeDatabase();
      const Bag change = contentOf(circuit.advance(engine));
      for (const auto& [row, weight] : change) addTo(view, row, weight);
      EXPECT_EQ(view, expected(plan)) << "in batch " << batch;
      work.changes += change.empty() ? 0 : 1;
      engine.remember();
    }
    for (const Plan* node : circuit.states()) {
      if (has<WorkTable>(std::make_shared<Plan>(*node))) continue;  // it means nothing without its Recursion
      EXPECT_EQ(engine.stored(circuit.stateNumber(*node)), expected(std::make_shared<Plan>(*node)));
    }

    database.before = database.now;
    engine.queries = 0;
    EXPECT_EQ(circuit.advance(engine), nullptr);
    EXPECT_EQ(engine.queries, 0) << "with nothing changed";
    work.recomputes = engine.recomputes;
    work.probes = engine.probes;
    work.ordered_queries = engine.ordered_queries;
    return work;
  }

  template <class Op>
  void expectKeptBy(const PlanPtr& plan) {
    ASSERT_TRUE(has<Op>(prepared(plan)));
    start(1);
    const Work work = follow(plan, 80);
    EXPECT_GT(work.changes, 5);
    EXPECT_TRUE((work.probes > 0 || !std::is_same_v<Op, Index>));
    EXPECT_EQ(work.recomputes > 0, (std::is_same_v<Op, Opaque>));
  }

  const PlanPtr r = table(1);
  const PlanPtr s = table(2);
  const PlanPtr t = table(3);
};

TEST_F(Rules, Scan) { expectKeptBy<Scan>(table(1, {1})); }

TEST_F(Rules, Rowwise) {
  expectKeptBy<Filter>(filter(r, {greater(column(r, 0), column(r, 1))}));
  expectKeptBy<Project>(build.project(r, {column(r, 1), column(r, 1)}));
  expectKeptBy<Unnest>(unnested(build.project(r, {terms.isNull(column(r, 0)), column(r, 1)})));
}

TEST_F(Rules, UnionWithValues) {
  const PlanPtr values =
      makePlan(Values{{{terms.integer(1), terms.integer(2)}}}, {}, build.newColumns(Exprs(2)));
  expectKeptBy<Values>(makePlan(UnionAll{}, {r, values, s, r}, build.newColumns(Exprs(2))));
}

TEST_F(Rules, Clocked) { expectKeptBy<Clocked>(clocked(r)); }

TEST_F(Rules, InnerJoin) {
  const PlanPtr again = table(1);
  expectKeptBy<Join>(join(Kind::Inner, {r, again}, {equal(column(r, 0), column(again, 1))}));
  expectKeptBy<Join>(
      join(Kind::Inner, {r, s, t}, {equal(column(r, 0), column(s, 0)), greater(column(s, 1), column(t, 1))}));
  expectKeptBy<Join>(join(Kind::Inner, {r, s}, {}));
}

TEST_F(Rules, JoinTooWideToPlan) {
  Plans inputs{table(1, {0, kKeyAttribute})};
  Exprs conditions;
  while (inputs.size() < 14) {
    inputs.push_back(table(1, {0, kKeyAttribute}));
    conditions.push_back(equal(column(inputs.back(), 1), column(inputs[inputs.size() - 2], 1)));
  }
  start(1);
  EXPECT_GT(follow(join(Kind::Inner, inputs, conditions), 6).changes, 0);
}

TEST_F(Rules, JoinWithAMovingBound) {
  const PlanPtr bound = grouped(s, {}, {terms.call(Function::Min, {column(s, 1)})});
  expectKeptBy<Join>(
      build.select(join(Kind::Inner, {r, bound}, {greater(column(r, 1), column(bound, 0))}), r->columns));
}

TEST_F(Rules, ChainOfSubqueriesInBlocks) {
  for (unsigned seed = 0; seed < 20 && !HasFailure(); ++seed) {
    start(seed);
    PlanPtr chain = r;
    for (int link = 0; link < 7; ++link) {
      const PlanPtr inner = table(2 + below(2));
      // Some read an earlier one's result.
      const Expr outer = column(chain, below(3) == 0 ? below(2 + link) : below(2));
      const PlanPtr matches = filter(inner, {equal(column(inner, 0), outer)});
      chain = below(3) == 0
                  ? joined(Kind::Mark, chain, matches, {})
                  : join(Kind::Inner, {chain, grouped(matches, {}, {terms.sum(column(inner, 1))})}, {});
    }
    const PlanPtr cut = cutLongChains(chain, terms, {.longest = 6, .block = 3});
    ASSERT_TRUE(has<Copy>(cut));
    EXPECT_EQ(cutLongChains(chain, terms, {.longest = 7, .block = 3}), chain);
    EXPECT_EQ(cut->columns, chain->columns);
    EXPECT_EQ(expected(cut), expected(chain)) << seed;
    follow(cut, 4);
  }
}

TEST_F(Rules, ManyDistinctCallsInParts) {
  Exprs calls{terms.sum(column(r, 1))};
  for (int i = 0; i < 40; ++i) {
    const Expr value = terms.compute(Arithmetic::Least, column(r, 1), terms.integer(i % 3));
    calls.push_back(terms.call(Function::CountDistinct, {value}));
  }
  for (const Keys& keys : {Keys(), by(r, {0})}) {
    const PlanPtr plan = grouped(r, keys, calls);
    const PlanPtr kept = prepared(plan);
    for (const Plan* node : nodesOf(kept)) EXPECT_LE(node->inputs.size(), 16U);
    start(1);
    EXPECT_GT(follow(plan, 12).changes, 2);
  }
}

TEST_F(Rules, OuterJoins) {
  for (const Kind kind : {Kind::Left, Kind::Full, Kind::Semi, Kind::Anti, Kind::Mark}) {
    SCOPED_TRACE(static_cast<int>(kind));
    expectKeptBy<Totals>(joined(kind, r, s, {equal(column(r, 0), column(s, 0))}));
    expectKeptBy<Join>(joined(kind, r, s, {greater(column(r, 0), column(s, 0))}));
  }
}

TEST_F(Rules, RangeJoinsAreFilledThroughTheirIndex) {
  const auto between = [&](const PlanPtr& rows) {
    return Exprs{greater(column(rows, 0), column(r, 0)), greater(column(r, 1), column(rows, 0))};
  };
  Plans plans{join(Kind::Inner, {s, r, t}, concat(between(s), between(t))),
              join(Kind::Inner, {s, t, r}, concat(between(s), {equal(column(s, 1), column(t, 1))}))};
  for (const Kind kind : {Kind::Left, Kind::Semi, Kind::Anti, Kind::Mark}) {
    plans.push_back(joined(kind, r, s, between(s)));
    plans.push_back(joined(kind, s, r, between(s)));
  }
  for (const PlanPtr& plan : plans) {
    int probes = 0;
    for (unsigned seed = 0; seed < 20; ++seed) {
      start(seed);
      probes += follow(plan, 1).probes_to_fill;
    }
    EXPECT_GT(probes, 0);
  }
}

TEST_F(Rules, Totals) {
  const Expr value = column(r, 1);
  for (const Keys& keys : {Keys(), by(r, {0})}) {
    expectKeptBy<Totals>(grouped(r, keys, {terms.sum(value), terms.call(Function::Count)}));
    expectKeptBy<Totals>(grouped(r, keys, {terms.call(Function::Min, {value}), terms.count(value)}));
    expectKeptBy<Totals>(
        grouped(r, keys, {terms.call(Function::CountDistinct, {value}), terms.call(Function::Count)}));
  }
  expectKeptBy<Totals>(distinct(r, by(r, {0, 1})));
}

TEST_F(Rules, Counts) {
  catalog.exact = true;
  const Expr value = column(r, 1);
  const PlanPtr counts = grouped(r, by(r, {0}), {terms.count(value), terms.call(Function::Count)});
  EXPECT_FALSE(has<Counts>(prepared(counts)));
  expectKeptBy<Counts>(filter(counts, {greater(column(counts, 2), terms.integer(1))}));
  expectKeptBy<Counts>(grouped(r, by(r, {0}), {terms.call(Function::CountDistinct, {value})}));
  for (const Kind kind : {Kind::Left, Kind::Semi, Kind::Anti, Kind::Mark})
    expectKeptBy<Counts>(joined(kind, s, r, {equal(column(s, 0), value)}));
}

TEST_F(Rules, Aggregate) {
  for (const Keys& keys : {Keys(), by(r, {0}), by(r, {0, 1})})
    expectKeptBy<Aggregate>(grouped(r, keys, {terms.call(Function::Product, {column(r, 1)})}));
}

TEST_F(Rules, Index) {
  for (const PlanPtr& other : {s, t}) {
    const Expr within = greater(column(other, 1), column(r, 1));
    for (const Kind kind : {Kind::Inner, Kind::Left, Kind::Anti}) {
      expectKeptBy<Index>(joined(kind, r, other, {equal(column(r, 0), terms.negate(column(other, 0)))}));
      expectKeptBy<Index>(joined(kind, r, other, {within}));
    }
  }
}

TEST_F(Rules, MinimumAndMedian) {
  const Expr minimum = terms.call(Function::Min, {column(r, 1)});
  expectKeptBy<Ordered>(grouped(r, by(r, {0}), {minimum, terms.call(Function::Median, {column(r, 1)})}));
  catalog.indexed = true;
  EXPECT_FALSE(has<Ordered>(prepared(grouped(r, by(r, {0}), {minimum}))));
  expectKeptBy<Totals>(grouped(r, by(r, {0}), {minimum}));
  catalog.indexed = terms.indexable = false;
  expectKeptBy<Index>(grouped(r, by(r, {0}), {minimum}));
}

TEST_F(Rules, Recursion) {
  for (const bool all : {false, true}) expectKeptBy<Recursion>(reachable(s, r, all));
}

TEST_F(Rules, OrderedWindow) {
  for (const PlanPtr& rows : {r, table(1, {0, kKeyAttribute})}) {
    for (const Keys& partition : {Keys(), by(rows, {0})}) {
      expectKeptBy<OrderedWindow>(windowed(rows, partition, terms.call(Function::Rank)));
      expectKeptBy<OrderedWindow>(windowed(rows, partition, terms.call(Function::DenseRank)));
      for (const Frames frames : {Frames::UpToPeers, Frames::NeighbouringPeers})
        expectKeptBy<OrderedWindow>(windowed(rows, partition, terms.sum(column(rows, 0)), frames));
      expectKeptBy<OrderedWindow>(
          windowed(rows, partition, terms.call(Function::Product, {column(rows, 0)})));
      expectKeptBy<Totals>(windowed(rows, partition, terms.sum(column(rows, 0))));
    }
  }
}

TEST_F(Rules, Window) {
  terms.indexable = false;
  expectKeptBy<Window>(windowed(r, by(r, {0}), terms.call(Function::Rank)));
  expectKeptBy<Window>(windowed(r, {}, terms.call(Function::Product, {column(r, 0)})));
}

TEST_F(Rules, TopK) {
  for (const TopK& op :
       {TopK{{}, by(r, {1, 0}), 2}, TopK{by(r, {0}), by(r, {1}), 1}, TopK{{}, by(r, {1}), 1, 0, true},
        TopK{{}, by(r, {1, 0}), 2, 1}, TopK{{}, by(r, {1, 0}), {}, 1}}) {
    // From the user's index, from an ordered state, and from neither.
    for (const int means : {0, 1, 2}) {
      std::tie(catalog.indexed, terms.indexable) = std::pair(means == 0, means < 2);
      expectKeptBy<TopK>(makePlan(op, {r}, r->columns));
    }
  }
}

TEST_F(Rules, Copy) {
  const PlanPtr copied = unnested(s);
  expectKeptBy<Copy>(join(Kind::Inner, {r, copied}, {equal(column(r, 0), column(copied, 2))}));
}

TEST_F(Rules, FilteredSidesOfJoinsWithNoCondition) {
  const PlanPtr few = filter(r, {greater(column(r, 0), column(r, 1))});
  const PlanPtr total = grouped(t, {}, {terms.sum(column(t, 1))});
  const Expr tie = equal(column(r, 0), column(s, 0));
  for (const PlanPtr& plan : {join(Kind::Inner, {few, s, total}, {tie}), join(Kind::Left, {s, few}, {}),
                              join(Kind::Left, {join(Kind::Anti, {r, s}, {tie}), t}, {}),
                              join(Kind::Inner, {join(Kind::Left, {few, s}, {}), total}, {})}) {
    expectKeptBy<Copy>(plan);
    EXPECT_FALSE(has<Copy>(prepared(grouped(plan, {}, {terms.call(Function::Count)}))));
  }
}

TEST_F(Rules, OldRowMap) {
  const PlanPtr keyed = table(1, {0, 1, kKeyAttribute});
  const PlanPtr map = makePlan(OldRowMap{by(keyed, {2})}, {keyed}, keyed->columns);
  expectKeptBy<OldRowMap>(grouped(map, by(map, {0}), {terms.sum(column(map, 1))}));
}

TEST_F(Rules, Opaque) {
  const Opaque op{
      terms.make({.function = Function::Query, .query = clocked(r)}), "", {*r->as<Scan>()}, true, {0, 2}};
  expectKeptBy<Opaque>(makePlan(op, {}, build.newColumns(Exprs(2))));
}

TEST_F(Rules, RandomPlans) {
  int changes = 0;
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    start(seed);
    catalog.exact = seed % 2 == 0;
    changes += follow(randomPlan(2), 5).changes;
  }
  EXPECT_GT(changes, 200);
}

TEST_F(Rules, RandomPlansWithEveryJoinOrderedFromItsChange) {
  int ordered = 0;
  for (unsigned seed = 1000; seed < 1060 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    start(seed);
    ordered += follow(randomPlan(2), 4, 0).ordered_queries;
  }
  EXPECT_GT(ordered, 100);
}

// Each join is on a column of any earlier one, so a change enters by either side of a left join.
TEST_F(Rules, ChainsOfJoinsOrderedFromTheirChange) {
  int changes = 0;
  for (unsigned seed = 0; seed < 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    start(seed);
    catalog.exact = seed % 2 == 0;
    PlanPtr plan = table(1);
    for (int i = 0; i < 4; ++i) {
      const PlanPtr next = table(1 + below(3));
      const Kind kind =
          std::array{Kind::Inner, Kind::Left, Kind::Left, Kind::Semi, Kind::Anti, Kind::Mark}[below(6)];
      plan =
          joined(kind, plan, next, {equal(column(plan, below(std::ssize(plan->columns))), column(next, 0))});
    }
    changes += follow(plan, 4, 1).changes;
  }
  EXPECT_GT(changes, 30);
}

}  // namespace
}  // namespace kept::test
