#include "fixture.hpp"

namespace kept::test {

void InMemory::start(unsigned seed) {
  random_.seed(seed);
  database = {};
  for (unsigned relation = 1; relation <= 3; ++relation) {
    Rows& rows = database.tables[relation];
    for (int count = below(6); count > 0; --count)
      rows.push_back({randomValue(), randomValue(), ++last_key_});
  }
}

void InMemory::changeDatabase() {
  database.before = std::exchange(database.now, below(2) == 0 ? database.now : below(3));
  for (auto& [relation, rows] : database.tables) {
    for (int writes = below(4); writes > 0; --writes) {
      if (below(6) >= std::ssize(rows)) {
        rows.push_back({randomValue(), randomValue(), ++last_key_});
        continue;
      }
      const auto row = rows.begin() + below(std::ssize(rows));
      const int attribute = below(4);
      attribute < kKeyAttribute ? void((*row)[attribute] = randomValue()) : void(rows.erase(row));
    }
    if (below(20) == 0) rows.clear();
  }
}

Keys InMemory::by(const PlanPtr& plan, const std::vector<int>& positions) {
  Keys keys;
  for (const int position : positions) keys.push_back(terms.groupingKey(plan->columns.at(position)));
  return keys;
}

PlanPtr InMemory::table(unsigned relation, std::vector<int> attributes) {
  Columns columns = build.newColumns(Exprs(attributes.size()));
  return makePlan(Scan{relation, false, std::move(attributes)}, {}, std::move(columns));
}

PlanPtr InMemory::joined(Kind kind, const PlanPtr& left, const PlanPtr& right, Exprs conditions) {
  return join(kind, {left, right}, std::move(conditions), terms.newColumn({}));
}

PlanPtr InMemory::grouped(const PlanPtr& input, Keys keys, Exprs calls) {
  Columns columns = concat(columnsOf(keys), build.newColumns(calls));
  const bool scalar = keys.empty();
  return makePlan(Aggregate{std::move(keys), std::move(calls), scalar}, {input}, std::move(columns));
}

PlanPtr InMemory::unnested(const PlanPtr& input) {
  return withColumn(Unnest{terms.series(terms.call(Function::Least, {column(input, 1), terms.integer(2)}))},
                    input);
}

PlanPtr InMemory::clocked(const PlanPtr& input) {
  return withColumn(Clocked{greater(column(input, 1), terms.call(Function::Now))}, input);
}

PlanPtr InMemory::windowed(const PlanPtr& input, Keys partition, Expr call, Frames frames) {
  return withColumn(
      Window{std::move(partition), by(input, {1}), {}, terms.integer(static_cast<int>(frames)), {call}},
      input);
}

PlanPtr InMemory::reachable(const PlanPtr& start, const PlanPtr& edges, bool all) {
  const Columns columns = build.newColumns(Exprs(2));
  const PlanPtr table = makePlan(WorkTable{all ? Keys() : Keys{terms.groupingKey(columns[0])}}, {}, columns);
  PlanPtr found = build.project(table, build.references(columns));
  if (all) found = filter(found, {greater(terms.integer(3), column(found, 1))});
  const PlanPtr step = build.project(
      join(Kind::Inner, {found, edges}, {equal(column(found, 0), column(edges, 0))}),
      {column(edges, 1), terms.call(Function::Subtract, {column(found, 1), terms.integer(-1)})});
  const PlanPtr derived =
      makePlan(UnionAll{}, {build.project(start, {column(start, 0), terms.integer(0)}), step},
               build.newColumns(Exprs(2)));
  return makePlan(Recursion{all}, {derived, table}, build.newColumns(Exprs(2)));
}

Expr InMemory::randomCondition(const Columns& own, const Columns& others) {
  const Expr value = randomColumn(own);
  const Expr other = others.empty() || below(5) == 0 ? terms.integer(below(3)) : randomColumn(others);
  const int kind = below(7);
  if (kind == 0) return terms.call(Function::Differ, {value, other});
  return kind == 1 ? greater(value, other) : kind == 2 ? greater(other, value) : equal(value, other);
}

Expr InMemory::randomCall(const Columns& columns) {
  constexpr Function kCalls[] = {Function::Sum, Function::Count,  Function::CountDistinct,
                                 Function::Min, Function::Median, Function::Product};
  if (below(6) == 0) return terms.call(Function::Count);
  const Function function = kCalls[below(6)];
  return terms.call(function, {randomColumn(columns)});
}

PlanPtr InMemory::randomJoin(const PlanPtr& left, int depth, const Columns& outer) {
  const auto kind = static_cast<Kind>(below(6));
  const bool lateral = kind != Kind::Full && below(2) == 0;
  const PlanPtr right = randomPlan(depth, lateral ? concat(outer, left->columns) : outer);
  Exprs conditions;
  if (!lateral || below(2) == 0) conditions.push_back(randomCondition(left->columns, right->columns));
  return joined(kind, left, right, conditions);
}

PlanPtr InMemory::randomOperator(const PlanPtr& input, int depth, const Columns& outer) {
  const Keys keys = below(3) == 0 ? Keys() : by(input, {0});
  switch (below(12)) {
    case 0:
      return makePlan(UnionAll{}, {input, randomPlan(depth, outer)}, build.newColumns(Exprs(2)));
    case 1: {
      const Columns columns = build.newColumns(Exprs(2));
      const SetOperation op{static_cast<SetOperation::Kind>(below(2)),
                            below(2) == 0,
                            {terms.groupingKey(columns[0]), terms.groupingKey(columns[1])}};
      return makePlan(op, {input, randomPlan(depth, outer)}, columns);
    }
    case 2:
    case 3:
      return grouped(input, keys, {randomCall(input->columns), randomCall(input->columns)});
    case 4:
      return windowed(input, keys, below(2) == 0 ? terms.call(Function::Rank) : randomCall(input->columns),
                      static_cast<Frames>(below(3)));
    case 5:
      return makePlan(TopK{keys, by(input, {1, 0}), 1 + below(2), below(2), below(2) == 0}, {input},
                      input->columns);
    case 6:
      return below(2) == 0 ? unnested(input) : clocked(input);
    default:
      return randomJoin(input, depth, outer);
  }
}

PlanPtr InMemory::randomPlan(int depth, const Columns& outer) {
  PlanPtr plan = table(1 + below(3));
  if (depth > 0) {
    const PlanPtr input = randomPlan(depth - 1, outer);
    plan = randomOperator(input, below(depth), outer);
  }
  if (below(outer.empty() ? 4 : 2) == 0)
    plan = filter(plan, {randomCondition(plan->columns, outer.empty() ? plan->columns : outer)});
  if (plan->columns.size() == 2 && below(4) != 0) return plan;
  const Expr last = terms.reference(plan->columns.back());
  return build.project(
      plan, {randomColumn(concat(plan->columns, outer)), below(4) == 0 ? terms.isNull(last) : last});
}

}  // namespace kept::test
