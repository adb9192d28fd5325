#include "evaluator.hpp"

#include <numeric>
#include <set>
#include <stdexcept>

namespace kept::test {
namespace {

std::map<Tuple, Rows> groupsOf(const Rows& rows, const Plan& plan) {
  const Columns keys = columnsOf(groupKeys(plan));
  std::map<Tuple, Rows> groups;
  for (const Tuple& row : rows) groups[pick(row, plan.input()->columns, keys)].push_back(row);
  return groups;
}

Value binary(Function function, Value left, Value right) {
  if (function == Function::Differ) return left != right;
  if (function == Function::Least) return left && right ? std::min(left, right) : std::max(left, right);
  if (!left || !right) return std::nullopt;
  if (function == Function::Subtract) return *left - *right;
  if (function == Function::Multiply) return *left * *right;
  if (function == Function::Divide) return *left / *right;
  return function == Function::Equal ? left == right : left > right;
}

}  // namespace

void addTo(Bag& bag, const Tuple& row, std::int64_t weight) {
  if ((bag[row] += weight) == 0) bag.erase(row);
}

Bag bagOf(const Rows& rows) {
  Bag bag;
  for (const Tuple& row : rows) ++bag[row];
  return bag;
}

std::int64_t imageOf(const Tuple& values) {
  std::uint64_t image = 0;
  for (const Value value : values) image = image * 1'000'003 + value.value_or(500'000);
  return static_cast<std::int64_t>(image);
}

Rows rowsIn(const Bag& bag) {
  Rows rows;
  for (const auto& [row, copies] : bag) {
    if (copies < 0) throw std::logic_error("a row was removed that was never there");
    rows.insert(rows.end(), copies, row);
  }
  return rows;
}

Tuple pick(const Tuple& row, const Columns& columns, const Columns& wanted) {
  Tuple picked;
  picked.reserve(wanted.size());
  for (const ColumnId column : wanted) picked.push_back(row.at(positionOf(columns, column)));
  return picked;
}

bool precedes(const Tuple& left, const Tuple& right, const Columns& columns, const Keys& order) {
  for (const Key& key : order) {
    const std::size_t position = positionOf(columns, key.column);
    if (left[position] != right[position]) return (left[position] < right[position]) == (key.order == 1);
  }
  return false;
}

Value Evaluator::valueOf(Expr expr, const Scope* scope) const {
  const Term& term = termOf(expr);
  const auto argument = [&](int position) { return valueOf(term.arguments.at(position), scope); };
  switch (term.function) {
    case Function::Column:
      for (; scope != nullptr; scope = scope->outer) {
        const auto found = std::ranges::find(scope->columns, *term.value);
        if (found != scope->columns.end()) return scope->row.at(found - scope->columns.begin());
      }
      throw std::logic_error("an expression reads a column that nothing provides");
    case Function::Constant:
      return term.value;
    case Function::Now:
      return database_.now;
    case Function::Before:
      return database_.before;
    case Function::Choose:
      return argument(argument(0) == 1 ? 1 : 2);
    case Function::Image:
      return imageOf(valuesOf(term.arguments, scope));
    default:
      return binary(term.function, argument(0), argument(1));
  }
}

Tuple Evaluator::valuesOf(const Exprs& exprs, const Scope* scope) const {
  Tuple values;
  values.reserve(exprs.size());
  for (const Expr expr : exprs) values.push_back(valueOf(expr, scope));
  return values;
}

bool Evaluator::holds(const Exprs& conditions, const Scope& scope) const {
  return std::ranges::all_of(conditions, [&](Expr condition) { return valueOf(condition, &scope) == 1; });
}

Value Evaluator::resultOf(Expr call, const Columns& columns, const Rows& group, const Scope* outer) const {
  const Term& term = termOf(call);
  if (term.arguments.empty()) return group.size();
  std::multiset<std::int64_t> values;
  for (const Tuple& row : group) {
    const Scope scope{columns, row, outer};
    if (const Value value = valueOf(term.arguments[0], &scope)) values.insert(*value);
  }
  if (term.function == Function::Count) return values.size();
  if (term.function == Function::CountDistinct) return std::set(values.begin(), values.end()).size();
  if (values.empty()) return std::nullopt;
  if (term.function == Function::Sum) return std::reduce(values.begin(), values.end());
  if (term.function == Function::Product)
    return std::accumulate(values.begin(), values.end(), std::int64_t{1},
                           [](auto left, auto right) { return left * (right + 1) % 7; });
  return *std::next(values.begin(), term.function == Function::Min ? 0 : std::ssize(values) / 2);
}

Rows Evaluator::rowsOf(const PlanPtr& plan, const Scope* outer) {
  if (const auto found = known_.find(plan); found != known_.end()) return found->second;
  Rows rows;
  if (plan->as<Seek>()) {
    rows = sought(*plan, outer);
  } else if (plan->inputs.empty()) {
    rows = leaf(*plan);
  } else if (plan->as<UnionAll>()) {
    for (const PlanPtr& input : plan->inputs) rows = concat(std::move(rows), rowsOf(input, outer));
  } else if (const auto* join = plan->as<Join>()) {
    rows = join->kind == Join::Kind::Inner ? innerJoin(*plan, outer) : outerJoin(*plan, outer);
  } else if (plan->as<Recursion>()) {
    rows = recursion(*plan);
  } else if (plan->as<SetOperation>()) {
    rows = setOperation(*plan, outer);
  } else if (plan->as<Aggregate>()) {
    rows = aggregate(*plan, rowsOf(plan->input(), outer), outer);
  } else {
    rows = plan->as<Window>() || plan->as<TopK>() ? ranked(*plan, outer) : rowwise(*plan, outer);
  }
  if (!rows.empty() && rows.front().size() != plan->columns.size())
    throw std::logic_error("a plan's columns are not those of its operator");
  if (free_.of(plan).empty()) known_[plan] = rows;
  return rows;
}

// Of an Index, whose keys and position come first.
Rows Evaluator::sought(const Plan& plan, const Scope* outer) {
  const Seek& op = *plan.as<Seek>();
  const Tuple keys = valuesOf(op.keys, outer);
  Rows rows;
  for (const Tuple& row : leaves_(plan)) {
    const auto is_within = [&](const Exprs& bounds, auto in_order) {
      return std::ranges::all_of(valuesOf(bounds, outer), [&](Value bound) {
        return bound && row[keys.size()] && in_order(bound, row[keys.size()]);
      });
    };
    if (std::equal(keys.begin(), keys.end(), row.begin()) && is_within(op.lower_bounds, std::less_equal()) &&
        is_within(op.upper_bounds, std::greater_equal()))
      rows.emplace_back(row.begin() + static_cast<std::ptrdiff_t>(op.first_column), row.end());
  }
  return rows;
}

Rows Evaluator::leaf(const Plan& plan) {
  const auto picked = [](Rows rows, const std::vector<int>& positions) {
    for (Tuple& row : rows) {
      const Tuple whole = std::exchange(row, {});
      for (const int position : positions) row.push_back(whole.at(position));
    }
    return rows;
  };
  if (const auto* op = plan.as<Scan>()) return picked(database_.tables.at(op->relation), op->attributes);
  if (const auto* op = plan.as<Opaque>()) return picked(rowsOf(termOf(op->query).query), op->outputs);
  if (plan.as<WorkTable>()) return work_table_;
  if (!plan.as<Values>()) return leaves_(plan);
  Rows rows;
  for (const Exprs& row : plan.as<Values>()->rows) rows.push_back(valuesOf(row, nullptr));
  return rows;
}

Rows Evaluator::rowwise(const Plan& plan, const Scope* outer) {
  Rows rows;
  for (const Tuple& row : rowsOf(plan.input(), outer)) {
    const Scope scope{plan.input()->columns, row, outer};
    if (const auto* project = plan.as<Project>()) {
      rows.push_back(valuesOf(project->values, &scope));
    } else if (const auto* clocked = plan.as<Clocked>()) {
      rows.push_back(concat(row, {valueOf(clocked->predicate, &scope)}));
    } else if (const auto* unnest = plan.as<Unnest>()) {
      const Value count = valueOf(termOf(unnest->function).arguments[0], &scope);
      for (std::int64_t i = 1; i <= count; ++i) rows.push_back(concat(row, {i}));
    } else if (!plan.as<Filter>() || holds(plan.as<Filter>()->conditions, scope)) {
      rows.push_back(row);
    }
  }
  return rows;
}

Rows Evaluator::setOperation(const Plan& plan, const Scope* outer) {
  const SetOperation& op = *plan.as<SetOperation>();
  Bag right = bagOf(rowsOf(plan.inputs[1], outer));
  Rows rows;
  for (const auto& [row, all_copies] : bagOf(rowsOf(plan.inputs[0], outer))) {
    const std::int64_t copies = op.all ? all_copies : 1;
    const std::int64_t common = std::min(copies, right[row]);
    rows.insert(rows.end(), op.kind == SetOperation::Kind::Except ? copies - common : common, row);
  }
  return rows;
}

Rows Evaluator::innerJoin(const Plan& plan, const Scope* outer) {
  Exprs unchecked = plan.as<Join>()->conditions;
  Columns columns;
  Rows rows(1);
  for (const PlanPtr& input : plan.inputs) {
    const Columns before = std::exchange(columns, concat(columns, input->columns));
    Exprs conditions;
    std::erase_if(unchecked, [&](Expr condition) {
      const bool ready = &input == &plan.inputs.back() || within(terms_.columnsOf(condition), setOf(columns));
      if (ready) conditions.push_back(condition);
      return ready;
    });
    for (const Tuple& left : std::exchange(rows, {})) {
      const Scope scope{before, left, outer};
      for (const Tuple& right : rowsOf(input, &scope)) {
        if (holds(conditions, {input->columns, right, &scope})) rows.push_back(concat(left, right));
      }
    }
  }
  for (Tuple& row : rows) row = pick(row, columns, plan.columns);
  return rows;
}

Rows Evaluator::outerJoin(const Plan& plan, const Scope* outer) {
  using enum Join::Kind;
  const Join& op = *plan.as<Join>();
  const Columns& left_columns = plan.inputs[0]->columns;
  const Columns& right_columns = plan.inputs[1]->columns;
  const bool pairs = op.kind == Left || op.kind == Full;
  Rows rows;
  std::set<Tuple> matched;
  for (const Tuple& left : rowsOf(plan.inputs[0], outer)) {
    const Scope scope{left_columns, left, outer};
    Rows matches = rowsOf(plan.inputs[1], &scope);
    std::erase_if(matches, [&](const Tuple& right) {
      return !holds(op.conditions, {right_columns, right, &scope});
    });
    matched.insert(matches.begin(), matches.end());
    if (pairs) {
      if (matches.empty()) matches.emplace_back(right_columns.size());
      for (const Tuple& right : matches) rows.push_back(concat(left, right));
    } else if (op.kind == Mark || matches.empty() == (op.kind == Anti)) {
      rows.push_back(concat(left, {!matches.empty()}));
    }
  }
  for (const Tuple& right : op.kind == Full ? rowsOf(plan.inputs[1], outer) : Rows()) {
    if (!matched.contains(right)) rows.push_back(concat(Tuple(left_columns.size()), right));
  }
  const Columns added = pairs ? right_columns : Columns{op.kind == Mark ? plan.columns.back() : 0};
  for (Tuple& row : rows) row = pick(row, concat(left_columns, added), plan.columns);
  return rows;
}

Rows Evaluator::aggregate(const Plan& plan, const Rows& input, const Scope* outer) {
  std::map<Tuple, Rows> groups = groupsOf(input, plan);
  if (plan.as<Aggregate>()->scalar) groups.try_emplace({});
  Rows rows;
  for (const auto& [key, group] : groups) {
    Tuple& row = rows.emplace_back(key);
    for (const Expr call : plan.as<Aggregate>()->calls)
      row.push_back(resultOf(call, plan.input()->columns, group, outer));
  }
  return rows;
}

// Each round derives all rows again from those of the round before, until they stay the same.
Rows Evaluator::recursion(const Plan& plan) {
  Rows found;
  for (;;) {
    Evaluator round(database_, terms_, leaves_);
    round.work_table_ = found;
    Rows derived = round.rowsOf(plan.input());
    std::ranges::sort(derived);
    const auto same_but_for_depth = [](const Tuple& left, const Tuple& right) {
      return std::equal(left.begin(), left.end() - 1, right.begin());
    };
    if (!plan.as<Recursion>()->all)
      derived.erase(std::unique(derived.begin(), derived.end(), same_but_for_depth), derived.end());
    if (derived == std::exchange(found, derived)) return found;
  }
}

Tuple Evaluator::windowResults(const Plan& plan, const Rows& partition, std::size_t position,
                               const Scope* outer) const {
  const Window& op = *plan.as<Window>();
  const Columns& columns = plan.input()->columns;
  std::vector<std::int64_t> groups{1};
  while (groups.size() < partition.size())
    groups.push_back(
        groups.back() +
        (precedes(partition[groups.size() - 1], partition[groups.size()], columns, op.order) ? 1 : 0));
  const auto kind = static_cast<Frames>(*termOf(op.frame).value);
  Rows frame;
  for (std::size_t i = 0; i < partition.size(); ++i) {
    const std::int64_t ahead = groups[i] - groups[position];
    if (kind == Frames::Partition || (kind == Frames::UpToPeers ? ahead <= 0 : std::abs(ahead) <= 1))
      frame.push_back(partition[i]);
  }
  Tuple results;
  for (const Expr call : op.calls) {
    const Function function = termOf(call).function;
    results.push_back(function == Function::Rank
                          ? std::ranges::find(groups, groups[position]) - groups.begin() + 1
                      : function == Function::DenseRank ? groups[position]
                                                        : resultOf(call, columns, frame, outer));
  }
  return results;
}
Rows Evaluator::ranked(const Plan& plan, const Scope* outer) {
  const Columns& columns = plan.input()->columns;
  const Keys order = propertiesOf(plan).order;
  const auto sooner = [&](const Tuple& left, const Tuple& right) {
    return precedes(left, right, columns, order);
  };
  Rows rows;
  for (auto& [key, group] : groupsOf(rowsOf(plan.input(), outer), plan)) {
    std::ranges::sort(group, sooner);
    std::int64_t first_peer = 0;
    std::int64_t earlier_keys = 0;
    for (std::int64_t i = 0; i < std::ssize(group); ++i) {
      if (sooner(group[first_peer], group[i]))
        std::tie(first_peer, earlier_keys) = std::pair(i, earlier_keys + 1);
      if (const auto* top = plan.as<TopK>()) {
        const bool leads = !top->limit || (top->dense       ? earlier_keys
                                           : top->with_ties ? first_peer
                                                            : i) < top->offset + *top->limit;
        if (i >= top->offset && leads) rows.push_back(group[i]);
        continue;
      }
      rows.push_back(concat(group[i], windowResults(plan, group, i, outer)));
    }
  }
  return rows;
}

}  // namespace kept::test
