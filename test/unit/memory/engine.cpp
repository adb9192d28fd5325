#include "engine.hpp"
#include "algebra/range_joins.hpp"
#include "algebra/use_indexes.hpp"

#include <set>
#include <stdexcept>

namespace kept::test {
using delta::Row;
using delta::Sink;
using delta::Weight;

class MemoryEngine::MemoryState final : public delta::State {
 public:
  MemoryState(const Plan& plan, MemoryEngine& engine)
      : plan_(plan), keys_(columnsOf(groupKeys(plan))), engine_(engine) {}

  void apply(delta::Change& change) override {
    for (const auto& [row, weight] : bagIn(change)) addTo(rows, row, weight);
  }
  void readGroups(delta::Change& keys, Sink sink) override {
    for (const auto& [row, copies] : rows) {
      if (bagIn(keys).contains(keyOf(row))) emit(row, copies, sink);
    }
  }
  void eraseGroups(delta::Change& keys, Sink erased) override {
    readGroups(keys, erased);
    std::erase_if(rows, [&](const auto& row) { return bagIn(keys).contains(keyOf(row.first)); });
    std::erase_if(inputs_, [&](const auto& group) { return bagIn(keys).contains(group.first); });
  }
  void replace(delta::Producer produce, delta::Change* difference) override {
    MemoryChange change(plan_.columns.size());
    for (const auto& [row, copies] : rows) change.bag[row] = -copies;
    produce(change);
    apply(change);
    if (difference != nullptr) change.forEach(*difference);
  }
  void clear() override { rows.clear(), inputs_.clear(); }

  // Like real totals, it gives up on a group whose minimum has left, unless it can read the values in order.
  void accumulate(delta::Producer produce, delta::GroupValues values, delta::Change* output,
                  delta::Change* stale) override {
    const Columns& columns = plan_.input()->columns;
    std::set<Tuple> touched;
    if (plan_.as<Totals>()->scalar) touched.emplace();
    produce([&](Row row, Weight weight) {
      const Tuple tuple = tupleOf(row, columns.size());
      const Tuple& key = *touched.insert(pick(tuple, columns, keys_)).first;
      const Rows before = weight < 0 ? resultOf(key) : Rows();
      addTo(inputs_[key], tuple, weight);
      if (weight < 0 && !inputs_[key].empty() && extremesOf(before[0]) != extremesOf(resultOf(key)[0]))
        bagIn(*stale)[key] = 1;
    });
    MemoryChange change(plan_.columns.size());
    for (const Tuple& key : touched) {
      if (stale != nullptr && bagIn(*stale).contains(key)) continue;
      for (const auto& [row, copies] : rows) addTo(change.bag, row, keyOf(row) == key ? -copies : 0);
      for (const Tuple& row : resultOf(key)) addTo(change.bag, withOrderedValues(row, values), 1);
    }
    apply(change);
    if (output != nullptr) change.forEach(*output);
  }

  Bag rows;

 private:
  [[nodiscard]] Tuple keyOf(const Tuple& row) const { return pick(row, plan_.columns, keys_); }

  Rows resultOf(const Tuple& key) {
    return Evaluator(engine_.database_, engine_.terms_).aggregate(plan_, rowsIn(inputs_[key]));
  }

  // A minimum or a median comes from the ordered values alone, if there are any.
  [[nodiscard]] Tuple withOrderedValues(Tuple result, delta::GroupValues values) const {
    const Exprs& calls = plan_.as<Totals>()->calls;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      Tuple all;
      const bool read =
          values(i, RowOf(result).row(), std::nullopt, false, [&](std::uintptr_t value, Weight copies) {
            all.insert(all.end(), copies, value);
            return true;
          });
      if (read)
        result[keys_.size() + i] =
            all.empty() ? Value() : all[termOf(calls[i]).function == Function::Min ? 0 : all.size() / 2];
    }
    return result;
  }

  [[nodiscard]] Tuple extremesOf(const Tuple& result) const {
    const Exprs& calls = plan_.as<Totals>()->calls;
    Tuple extremes;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      if (termOf(calls[i]).function == Function::Min && plan_.as<Totals>()->orders[i] == 0)
        extremes.push_back(result[keys_.size() + i]);
    }
    return extremes;
  }

  const Plan& plan_;
  const Columns keys_;
  MemoryEngine& engine_;
  std::map<Tuple, Bag> inputs_;  // of each group, in place of its totals
};

MemoryEngine::MemoryEngine(const delta::Circuit& circuit, const Database& database, Terms& terms)
    : database_(database), terms_(terms), old_(database), circuit_(circuit) {
  for (const Plan* node : circuit.states()) {
    if (node->as<Ordered>() || node->as<Counts>() || node->as<OrderedWindow>() ||
        (node->as<Index>() && node->as<Index>()->isOrdered()))
      orders_.emplace(states_.size(), *node);
    states_.push_back(std::make_unique<MemoryState>(*node, *this));
  }
}

MemoryEngine::~MemoryEngine() = default;

Bag MemoryEngine::stored(int number) const {
  return orders_.contains(number) ? orders_.at(number).rows() : states_.at(number)->rows;
}

delta::OrderedState& MemoryEngine::orderedState(int number) { return orders_.at(number); }

delta::ChangePtr MemoryEngine::newChange(const Columns& columns) {
  return std::make_shared<MemoryChange>(columns.size());
}

delta::State& MemoryEngine::state(int number) { return *states_.at(number); }

Rows MemoryEngine::evaluate(const PlanPtr& plan, const delta::Changes& arguments) {
  const auto leaves = [&](const Plan& leaf) {
    Rows rows;
    if (leaf.as<Stored>() || leaf.as<Seek>()) {
      const int state = leaf.as<Seek>() ? leaf.as<Seek>()->state : leaf.as<Stored>()->state;
      rows = rowsIn(stored(state));
      probes += !rows.empty() && circuit_.states().at(state)->as<Index>() ? 1 : 0;
      return rows;
    }
    for (const auto& [row, weight] : bagIn(*arguments.at(leaf.as<Argument>()->position)))
      rows.push_back(concat(row, {weight, std::ssize(rows)}));
    if (leaf.as<Argument>()->one_row && rows.size() != 1)
      throw std::logic_error("an argument is not one row");
    return rows;
  };
  return Evaluator(database_, terms_, leaves).rowsOf(plan);
}

void MemoryEngine::run(const delta::Step& step, const delta::Changes& arguments, delta::PlanBuilder build,
                       Sink sink) {
  ++queries;
  PlanPtr& plan = plans_[{step.node, {step.variant.begin(), step.variant.end()}}];
  if (!plan || step.node == nullptr) {
    const PlanPtr built = build();
    const PlanPtr ordered = orderLargeJoins(built, terms_, most_searched);
    ordered_queries += ordered != built ? 1 : 0;
    const auto always = [](const auto& /*candidate*/) { return true; };
    plan = step.node == nullptr && arguments.empty()
               ? probeRangeJoins(built, terms_, always)
               : useIndexes(ordered, terms_, always, [](const PlanPtr& /*rows*/) { return 1.0; });
  }
  for (const Tuple& row : evaluate(plan, arguments)) emit(row, row.back().value(), sink);
}

double MemoryEngine::estimateRows(delta::PlanBuilder build) { return evaluate(build(), {}).size(); }

bool MemoryEngine::sourceChanged(const Scan& scan) {
  return old_.tables.at(scan.relation) != database_.tables.at(scan.relation);
}

void MemoryEngine::readSourceChange(const Scan& scan, Sink sink) {
  Bag change = bagOf(database_.tables.at(scan.relation));
  for (const Tuple& row : old_.tables.at(scan.relation)) addTo(change, row, -1);
  for (const auto& [row, weight] : change) {
    Tuple wanted;
    for (const int attribute : scan.attributes) wanted.push_back(row.at(attribute));
    emit(wanted, weight, sink);
  }
}

}  // namespace kept::test
