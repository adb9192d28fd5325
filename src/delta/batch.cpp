#include "delta/batch.hpp"

#include <set>

#include "delta/joins/lookup_trial.hpp"

namespace kept::delta {

using namespace algebra;  // NOLINT(google-build-using-namespace)

namespace {

using NullPattern = std::vector<bool>;

Weight weighed(Weight weight, Weigh weigh) {
  switch (weigh) {
    case Weigh::Negated:
      return -weight;
    case Weigh::One:
      return 1;
    case Weigh::AdditionsOnly:
      return std::max<Weight>(weight, 0);
    case Weigh::RemovalsOnly:
      return std::min<Weight>(weight, 0);
    case Weigh::Same:
      break;
  }
  return weight;
}

// Where a row has at most one match, a plain join will do. For a mark the planner would run a subquery for
// each row, and for a semi join it would guess that a state with no statistics has few distinct values.
PlanPtr withPlainJoins(const PlanPtr& rows, Builder& build) {
  Scalars& scalars = build.scalars;
  constexpr int kMostFreeJoins = 6;  // the planner would try more inner joins in too many orders
  const auto joins = std::ranges::count_if(nodesOf(rows), [](const Plan* node) { return node->as<Join>(); });
  return rebuild(rows, [&](const PlanPtr& old, Plans inputs) {
    const PlanPtr node = withSameColumns(old, std::move(inputs));
    const auto* op = node->as<Join>();
    if (!op || !op->one_match) return node;
    if (op->kind == Join::Kind::Semi && joins <= kMostFreeJoins)
      return makePlan(Join{Join::Kind::Inner, op->conditions}, node->inputs, node->columns);
    if (op->kind != Join::Kind::Mark) return node;
    const ColumnId found = scalars.newColumn(scalars.boolean(true));
    const PlanPtr joined = join(
        Join::Kind::Left, {node->input(), build.extend(node->inputs[1], {found}, {scalars.boolean(true)})},
        op->conditions);
    const Expr mark = scalars.negate(scalars.isNull(scalars.reference(found)));
    return build.select(build.extend(joined, {node->columns.back()}, {mark}), node->columns);
  });
}

}  // namespace

Batch::Batch(const Batch& whole, const Plan& work_table, ChangePtr change)
    : Builder(whole.scalars), circuit(whole.circuit), engine(whole.engine), work_table_(&work_table) {
  changes_[&work_table] = std::move(change);
}

ChangePtr Batch::changeOf(const Plan& plan) {
  if (const auto found = changes_.find(&plan); found != changes_.end()) return found->second;
  if (work_table_ != nullptr && !circuit.follows(plan, *work_table_)) return nullptr;
  ChangePtr change = circuit.operatorAt(plan).change(*this);
  if (change && change->size() == 0) change = nullptr;
  if (circuit.shared(plan)) changes_[&plan] = change;
  return change;
}

void Batch::stream(const Plan& plan, Sink sink) {
  if (work_table_ == nullptr && !circuit.shared(plan)) return circuit.operatorAt(plan).stream(*this, sink);
  if (const ChangePtr change = changeOf(plan)) change->forEach(sink);
}

ChangePtr Batch::claimedInput(const Plan& plan) {
  ChangePtr input = changeOf(*plan.input());
  if (!input) return nullptr;
  engine.claim(circuit.stateNumber(plan), [&](Sink sink) {
    copy(*input, plan.input()->columns, columnsOf(groupKeys(plan)), Weigh::One, sink);
  });
  return input;
}

ChangePtr Batch::replaceGroups(const Plan& plan, Change& keys, Producer rows) {
  State& state = stateOf(plan);
  ChangePtr difference = engine.newChange(plan.columns);
  state.readGroups(keys, [&](Row row, Weight weight) { difference->add(row, -weight); });
  rows(*difference);
  state.apply(*difference);
  return difference;
}

ChangePtr Batch::regroup(const Plan& plan, const ChangePtr& keys) {
  const auto over = [&](PlanPtr rows) { return makePlan(plan.op, {std::move(rows)}, plan.columns); };
  return replaceGroups(plan, *keys, [&](Sink sink) { readGroups(plan, keys, over, sink); });
}

// The planner's time for a union grows as the square of its branches.
void Batch::readAll(const PlanPtr& rows, Sink sink) {
  if (rows->as<UnionAll>()) {
    for (const PlanPtr& branch : rows->inputs) readAll(branch, sink);
    return;
  }
  const auto pays = [&](const PossibleLookup& lookup) { return lookupPays(lookup, *this); };
  engine.run(
      {}, {}, [&] { return once(withPlainJoins(probeRangeJoins(rows, scalars, pays), *this)); }, sink);
}

ChangeScan Batch::argument(int position, const Columns& columns, bool one_row) {
  const Columns extra = newColumns({scalars.integer(0), scalars.integer(0)});
  return {makePlan(Argument{position, one_row}, {}, concat(columns, extra)), scalars.reference(extra[0]),
          extra[1]};
}

PlanPtr Batch::weighted(PlanPtr rows, const Columns& columns, Expr weight) {
  return project(std::move(rows), concat(references(columns), {weight}));
}

Expr Batch::times(Expr left, Expr right) { return scalars.compute(Arithmetic::Multiply, left, right); }

Expr Batch::minus(Expr weight) { return scalars.compute(Arithmetic::Subtract, scalars.integer(0), weight); }

void Batch::copy(Change& change, const Columns& columns, const Columns& wanted, Weigh weigh, Sink sink) {
  copy([&](Sink each) { change.forEach(each); }, columns, wanted, weigh, sink);
}

void Batch::copy(Producer rows, const Columns& columns, const Columns& wanted, Weigh weigh, Sink sink) {
  std::vector<std::size_t> positions;
  for (const ColumnId column : wanted) positions.push_back(positionOf(columns, column));
  boost::container::small_vector<std::uintptr_t, 16> values(positions.size());
  boost::container::small_vector<bool, 16> nulls(positions.size());
  rows([&](Row row, Weight original) {
    const Weight weight = weighed(original, weigh);
    if (weight == 0) return;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      values[i] = row.values[positions[i]];
      nulls[i] = row.nulls[positions[i]];
    }
    sink({values.data(), nulls.data()}, weight);
  });
}

void Batch::pad(Change& change, const Columns& columns, const Columns& wider, Sink sink) {
  boost::container::small_vector<std::size_t, 16> positions;
  for (const ColumnId column : columns) positions.push_back(positionOf(wider, column));
  boost::container::small_vector<std::uintptr_t, 16> values(wider.size());
  boost::container::small_vector<bool, 16> nulls(wider.size(), true);
  change.forEach([&](Row row, Weight weight) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      values[positions[i]] = row.values[i];
      nulls[positions[i]] = row.nulls[i];
    }
    sink({values.data(), nulls.data()}, weight);
  });
}

ChangePtr Batch::touchedGroups(const Plan& plan, Change& input) {
  const Columns columns = columnsOf(groupKeys(plan));
  ChangePtr keys = engine.newChange(columns);
  copy(input, plan.input()->columns, columns, Weigh::One, *keys);
  return keys;
}

// A join with distinct keys, taken into the branches of a union, where the planner would not take it.
PlanPtr Batch::matching(const PlanPtr& rows, const PlanPtr& keys, const Exprs& conditions) {
  if (rows->as<UnionAll>()) {
    Plans inputs;
    for (const PlanPtr& input : rows->inputs)
      inputs.push_back(
          matching(input, keys, substitute(conditions, renaming(rows->columns, input->columns))));
    return withInputs(*rows, std::move(inputs));
  }
  if (rows->as<Project>() || rows->as<Filter>())
    return withInputs(*rows, {matching(rows->input(), keys, substitute(conditions, definitionsOf(*rows)))});
  return makePlan(Join{Join::Kind::Inner, conditions}, {keys, rows}, rows->columns);
}

// IS NOT DISTINCT FROM can use neither an index nor a hash. So there is one query for each way that
// nulls occur among the keys, with plain equalities and IS NULL.
void Batch::forEachPattern(const Plan& plan, std::uint64_t query, const ChangePtr& keys,
                           FunctionRef<PlanPtr(const PlanPtr&, const Exprs&)> build, Sink sink) {
  const Keys group = groupKeys(plan);
  std::set<NullPattern> patterns;
  keys->forEach([&](Row row, Weight /*weight*/) { patterns.emplace(row.nulls, row.nulls + group.size()); });
  for (const NullPattern& pattern : patterns) {
    const auto build_for_pattern = [&] {
      if (group.empty()) return once(build(nullptr, {}));
      Keys distinct_keys;
      const Columns wanted = newColumns(references(columnsOf(group)));
      Exprs same_pattern;
      Exprs conditions;
      for (std::size_t i = 0; i < group.size(); ++i) {
        const Expr absent = scalars.isNull(scalars.reference(wanted[i]));
        same_pattern.push_back(pattern[i] ? absent : scalars.negate(absent));
        if (group[i].isCarried()) continue;
        distinct_keys.emplace_back(group[i]).column = wanted[i];
        conditions.push_back(pattern[i] ? scalars.isNull(scalars.reference(group[i].column))
                                        : scalars.equalAs(group[i], wanted[i]));
      }
      if (patterns.size() == 1) same_pattern.clear();
      const PlanPtr rows = select(filter(argument(0, wanted).plan, same_pattern), wanted);
      return once(build(distinct(rows, distinct_keys), conditions));
    };
    Step step{&plan, {query, patterns.size() > 1 ? 1U : 0U}};
    step.variant.insert(step.variant.end(), pattern.begin(), pattern.end());
    engine.run(step, {keys}, build_for_pattern, sink);
  }
}

void Batch::readGroups(const Plan& plan, const ChangePtr& keys, FunctionRef<PlanPtr(PlanPtr)> over,
                       Sink sink) {
  const auto build = [&](const PlanPtr& wanted, const Exprs& conditions) {
    return over(wanted ? matching(current(plan.input()), wanted, conditions) : current(plan.input()));
  };
  forEachPattern(plan, 0, keys, build, sink);
}

void Batch::readEachGroup(const Plan& plan, std::uint64_t query, const ChangePtr& keys,
                          FunctionRef<PlanPtr(PlanPtr)> over, Sink sink) {
  const auto build = [&](const PlanPtr& wanted, const Exprs& conditions) {
    const PlanPtr rows = over(filter(current(plan.input()), conditions));
    return wanted ? makePlan(Join{}, {wanted, rows}, rows->columns) : rows;
  };
  forEachPattern(plan, query + 1, keys, build, sink);
}

}  // namespace kept::delta
