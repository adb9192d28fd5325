// When a minimum or a leading row goes, or a median moves, the next in order must be one step away. An index
// of the user's may have it. Otherwise the input is stored in order, unless it is a product that would be far
// larger than the sources; such an operator reads its group again.
#include <algorithm>

#include "algebra/passes/passes.hpp"
#include "algebra/search.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

constexpr std::size_t kMostSortKeys = 24;    // an index has 32 columns
constexpr std::size_t kMostBuiltAtOnce = 2;  // each takes memory

// An index would have to pass over the rows that a filter rejects.
bool filtersRows(const Plan& plan) {
  return plan.as<Filter>() || (!plan.inputs.empty() && filtersRows(*plan.input()));
}

bool isLimited(const Plan& plan) {
  const auto* top = plan.as<TopK>();
  return plan.as<Project>() ? isLimited(*plan.input()) : top != nullptr && top->limit && !top->with_ties;
}

class Orderer : Builder {
 public:
  Orderer(const PlanPtr& root, Scalars& scalars, Catalog& catalog)
      : Builder(scalars), catalog_(catalog), traits_(traitsOf(root, scalars)) {}

  PlanPtr rewrite(const Plan& old, Plans inputs) {
    Plan plan{old.op, std::move(inputs), old.columns};
    if (auto* op = std::get_if<Totals>(&plan.op)) orderTotals(*op, *old.input(), plan.inputs);
    if (auto* op = std::get_if<TopK>(&plan.op)) orderTopK(*op, *old.input(), plan.inputs);
    if (auto* op = std::get_if<Recursion>(&plan.op); op && !op->all) {
      const Keys depth{scalars.groupingKey(plan.input()->columns.back())};
      Keys row = groupKeys(*plan.inputs[1]);
      for (Key& key : row)
        key.column = plan.input()->columns[positionOf(plan.inputs[1]->columns, key.column)];
      plan.inputs[0] = makePlan(Ordered{row, depth, {}, true}, {plan.input()}, plan.input()->columns);
    }
    if (const auto* op = plan.as<Window>();
        op && !isLimited(*old.input()) && isIndexable(propertiesOf(plan).order))
      plan.op = orderedWindow(*op, old.input());
    return std::make_shared<const Plan>(std::move(plan));
  }

 private:
  bool isIndexable(const Keys& order) {
    const auto fits = [&](const Key& key) { return scalars.isIndexable(key, scalars.reference(key.column)); };
    return order.size() <= kMostSortKeys && std::ranges::all_of(order, fits);
  }

  bool isWorthStoring(const Plan& input, const Keys& order) {
    return !traits_.at(&input).bounded && !traits_.at(&input).multiplies && isIndexable(order);
  }

  bool hasIndex(const Plan& input, const Keys& groups, const Keys& order) {
    Lookup lookup{.equal = searchesOn(groups, scalars)};
    Exprs values = references(columnsOf(order));
    for (const Search& search : lookup.equal) values.push_back(search.operand);
    lookup.leaf = leafOf(input, values, scalars);
    if (lookup.leaf == nullptr || !lookup.leaf->as<Scan>() || filtersRows(input) || order.empty())
      return false;
    for (std::size_t i = 0; i < order.size(); ++i) lookup.order.emplace_back(values[i], order[i]);
    for (std::size_t i = 0; i < lookup.equal.size(); ++i) lookup.equal[i].operand = values[order.size() + i];
    std::vector<std::size_t> unused;
    return !catalog_.indexFor(lookup, unused).empty();
  }

  void orderTotals(Totals& op, const Plan& input, Plans& inputs) {
    using Kind = Accumulable::Kind;
    struct Values {
      Key key;
      Ordered::Ends ends{};
      bool all = false;
    };
    std::vector<Values> stored;
    for (const Expr call : op.calls) {
      const Accumulable how = scalars.asAccumulable(call).value();
      int& order = op.orders.emplace_back();
      if (how.kind != Kind::Extreme && how.kind != Kind::Percentile) continue;
      Key key = how.order;
      key.column = scalars.asColumn(how.arguments.front()).value();
      auto values =
          std::ranges::find_if(stored, [&](const Values& each) { return each.key.column == key.column; });
      if (values == stored.end() && how.kind == Kind::Extreme) {
        if (hasIndex(input, op.keys, {key})) order = Totals::kByIndex;
        if (order != 0 || stored.size() + 1 >= kMostStates / 2 || !isWorthStoring(input, {key})) continue;
      }
      if (values == stored.end()) values = stored.insert(values, {key});
      order = static_cast<int>(values - stored.begin()) + 1;
      (how.descending ? values->ends.last_rows : values->ends.first_rows) = 1;
      values->all = values->all || how.kind == Kind::Percentile;
    }
    for (const Values& values : stored) {
      inputs.push_back(orderedValues(inputs.front(), {op.keys,
                                                      {values.key},
                                                      values.all ? Ordered::Ends() : values.ends,
                                                      inputs.size() <= kMostBuiltAtOnce}));
    }
  }

  PlanPtr orderedValues(const PlanPtr& input, Ordered op) {
    PlanPtr rows = project(input, references(columnsOf(concat(op.groups, op.order))));
    rows = whereNotNull(rows, scalars.reference(rows->columns.back()));
    for (std::size_t i = 0; i < op.groups.size(); ++i) op.groups[i].column = rows->columns[i];
    op.order.front().column = rows->columns.back();
    return makePlan(std::move(op), {rows}, rows->columns);
  }

  void orderTopK(TopK& op, const Plan& input, Plans& inputs) {
    if (!op.limit || op.offset > 0) return;
    op.by_index = !op.dense && hasIndex(input, op.partition, op.order);
    if (!op.by_index && isWorthStoring(input, op.order))
      inputs.push_back(makePlan(Ordered{op.partition, op.order, {*op.limit, 0, op.dense}}, {inputs.front()},
                                input.columns));
  }

  OrderedWindow orderedWindow(const Window& op, const PlanPtr& input) {
    OrderedWindow ordered{op, catalog_.keyOf(input)};
    for (const Expr call : op.calls) {
      const Frame frame = scalars.frameOf(call, op.frame, op.order);
      // A rank goes on from the count of a row's peers, which is the number that breaks their tie.
      if (frame.resume == Frame::Resume::Rank && !op.order.empty()) ordered.presort.clear();
      if (!frame.before.all || traits_.at(input.get()).bounded) continue;
      if (op.partition.empty()) {
        catalog_.noteFullRead(kWindowOfEveryRow);
      } else if (!frame.of_group) {
        catalog_.noteFullRead("a window function that reads its whole partition");
      }
    }
    return ordered;
  }

  Catalog& catalog_;
  std::unordered_map<const Plan*, Traits> traits_;
};

}  // namespace

PlanPtr addOrders(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  Orderer orderer(plan, scalars, catalog);
  return rebuild(
      plan, [&](const PlanPtr& node, Plans inputs) { return orderer.rewrite(*node, std::move(inputs)); });
}

}  // namespace kept::algebra
