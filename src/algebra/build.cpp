#include "algebra/build.hpp"

#include <algorithm>
#include <stdexcept>
#include <unordered_set>

namespace kept::algebra {
namespace {

void collect(const Plan* plan, std::unordered_set<const Plan*>& seen, std::vector<const Plan*>& nodes) {
  if (!seen.insert(plan).second) return;
  for (const PlanPtr& input : plan->inputs) collect(input.get(), seen, nodes);
  nodes.push_back(plan);
}

PlanPtr rebuildNode(const PlanPtr& plan, FunctionRef<PlanPtr(const PlanPtr&, Plans)> rule,
                    std::unordered_map<const Plan*, PlanPtr>& done) {
  if (auto found = done.find(plan.get()); found != done.end()) return found->second;
  Plans inputs;
  for (const PlanPtr& input : plan->inputs) inputs.push_back(rebuildNode(input, rule, done));
  PlanPtr result = rule(plan, std::move(inputs));
  return done[plan.get()] = result;
}

Columns joinColumns(Join::Kind kind, const Plans& inputs, ColumnId mark) {
  Columns columns = inputs.front()->columns;
  if (kind == Join::Kind::Semi || kind == Join::Kind::Anti) return columns;
  if (kind == Join::Kind::Mark) return concat(columns, {mark});
  const std::size_t count = kind == Join::Kind::Inner ? inputs.size() : 2;
  for (std::size_t i = 1; i < count; ++i) columns = concat(std::move(columns), inputs[i]->columns);
  return columns;
}

}  // namespace

Columns columnsOf(const Keys& keys) {
  Columns columns;
  for (const Key& key : keys) columns.push_back(key.column);
  return columns;
}

bool intersects(const ColumnSet& first, const ColumnSet& second) {
  return std::any_of(first.begin(), first.end(), [&](ColumnId column) { return second.contains(column); });
}

bool within(const ColumnSet& part, const ColumnSet& whole) {
  return std::all_of(part.begin(), part.end(), [&](ColumnId column) { return whole.contains(column); });
}

std::size_t positionOf(const Columns& columns, ColumnId column) {
  const auto found = std::find(columns.begin(), columns.end(), column);
  if (found == columns.end()) throw std::logic_error("a plan reads a column that its input lacks");
  return static_cast<std::size_t>(found - columns.begin());
}

PlanPtr oneRow() { return makePlan(Values{{Exprs{}}}, {}, {}); }

PlanPtr filter(PlanPtr input, Exprs conditions) {
  if (conditions.empty()) return input;
  Columns columns = input->columns;
  return makePlan(Filter{std::move(conditions)}, {std::move(input)}, std::move(columns));
}

PlanPtr join(Join::Kind kind, Plans inputs, Exprs conditions, ColumnId mark) {
  if (inputs.size() == 1) return filter(inputs.front(), std::move(conditions));
  Columns columns = joinColumns(kind, inputs, mark);
  return makePlan(Join{kind, std::move(conditions)}, std::move(inputs), std::move(columns));
}

PlanPtr distinct(PlanPtr input, Keys keys) {
  Columns columns = columnsOf(keys);
  return makePlan(Aggregate{std::move(keys)}, {std::move(input)}, std::move(columns));
}

bool alwaysOneRow(const Plan& plan) {
  if (plan.as<Project>() || plan.as<Clocked>()) return alwaysOneRow(*plan.input());
  return plan.as<Aggregate>() && plan.as<Aggregate>()->scalar;
}

bool joinsOneRow(const Plan& plan) {
  const auto* join = plan.as<Join>();
  return join != nullptr && join->kind == Join::Kind::Inner && join->conditions.empty() &&
         plan.inputs.size() == 2 && alwaysOneRow(*plan.inputs[1]);
}

std::optional<int> stateReadBy(const Plan& leaf) {
  if (const auto* op = leaf.as<Seek>()) return op->state;
  if (const auto* op = leaf.as<Stored>()) return op->state;
  return std::nullopt;
}

bool hasJoin(const PlanPtr& plan) {
  return std::ranges::any_of(nodesOf(plan), [](const Plan* node) { return node->as<Join>(); });
}

bool readsWorkTable(const PlanPtr& plan) {
  return std::ranges::any_of(nodesOf(plan),
                             [](const Plan* node) { return node->as<WorkTable>() != nullptr; });
}

Scan scanOfKeys(const Plan& map) {
  const Plan* source = &map;
  while (!source->as<Scan>()) source = source->input().get();
  const Scan& whole = *source->as<Scan>();
  Scan keys{whole.relation, whole.with_children};
  for (const Key& key : groupKeys(map))
    keys.attributes.push_back(whole.attributes[positionOf(source->columns, key.column)]);
  return keys;
}

Columns addedColumns(const Plan& plan) {
  return {plan.columns.begin() + std::ssize(plan.input()->columns), plan.columns.end()};
}

PlanPtr withInputs(const Plan& plan, Plans inputs) {
  Columns columns = plan.columns;
  if (const auto* op = plan.as<Join>()) {
    columns = joinColumns(op->kind, inputs, op->kind == Join::Kind::Mark ? plan.columns.back() : 0);
  } else if (propertiesOf(plan).passes_columns) {
    columns = concat(inputs.front()->columns, addedColumns(plan));
  }
  return makePlan(plan.op, std::move(inputs), std::move(columns));
}

PlanPtr withSameColumns(const PlanPtr& plan, Plans inputs) {
  return inputs == plan->inputs ? plan : makePlan(plan->op, std::move(inputs), plan->columns);
}

PlanPtr withChangedInputs(const PlanPtr& plan, Plans inputs) {
  return inputs == plan->inputs ? plan : withInputs(*plan, std::move(inputs));
}

PlanPtr withGroupKeys(const Plan& plan, PlanPtr input, const Keys& added) {
  Plan copy = plan;
  if (auto* op = std::get_if<Window>(&copy.op)) op->partition = concat(added, op->partition);
  if (auto* op = std::get_if<TopK>(&copy.op)) op->partition = concat(added, op->partition);
  if (auto* op = std::get_if<Aggregate>(&copy.op)) {
    op->keys = concat(added, op->keys);
    op->scalar = false;
    copy.columns = concat(columnsOf(added), copy.columns);
  }
  return withInputs(copy, {std::move(input)});
}

Plan withExpressions(const Plan& plan, FunctionRef<Expr(Expr)> replace) {
  Plan copy = plan;
  for (Expr* expr : propertiesOf(copy).expressions) *expr = replace(*expr);
  return copy;
}

std::vector<const Plan*> nodesOf(const PlanPtr& root) {
  std::unordered_set<const Plan*> seen;
  std::vector<const Plan*> nodes;
  collect(root.get(), seen, nodes);
  return nodes;
}

std::unordered_map<const Plan*, int> parentCounts(const PlanPtr& root) {
  std::unordered_map<const Plan*, int> counts;
  for (const Plan* node : nodesOf(root)) {
    for (const PlanPtr& input : node->inputs) ++counts[input.get()];
  }
  return counts;
}

PlanPtr transform(const PlanPtr& root, FunctionRef<PlanPtr(const PlanPtr&)> rule) {
  return rebuild(root, [&](const PlanPtr& plan, Plans inputs) {
    return rule(withChangedInputs(plan, std::move(inputs)));
  });
}

PlanPtr rebuild(const PlanPtr& root, FunctionRef<PlanPtr(const PlanPtr&, Plans)> rule) {
  std::unordered_map<const Plan*, PlanPtr> done;
  return rebuildNode(root, rule, done);
}

Exprs Builder::references(const Columns& columns) {
  Exprs exprs;
  for (const ColumnId column : columns) exprs.push_back(scalars.reference(column));
  return exprs;
}

Columns Builder::newColumns(const Exprs& like) {
  Columns columns;
  for (const Expr expr : like) columns.push_back(scalars.newColumn(expr));
  return columns;
}

Substitution Builder::renaming(const Columns& from, const Columns& to) {
  Substitution replacements;
  for (std::size_t i = 0; i < from.size(); ++i) replacements.emplace(from[i], scalars.reference(to[i]));
  return replacements;
}

Substitution Builder::definitionsOf(const Plan& plan, std::size_t input) {
  if (plan.as<UnionAll>() || plan.as<Recursion>()) return renaming(plan.columns, plan.inputs[input]->columns);
  Substitution values;
  if (const auto* op = plan.as<Project>()) {
    for (std::size_t i = 0; i < plan.columns.size(); ++i) values[plan.columns[i]] = op->values[i];
  }
  return values;
}

Exprs Builder::substitute(const Exprs& exprs, const Substitution& replacements) {
  Exprs result;
  for (const Expr expr : exprs) result.push_back(scalars.substitute(expr, replacements));
  return result;
}

bool Builder::sameSet(const Exprs& left, const Exprs& right) {
  return left.size() == right.size() &&
         std::ranges::all_of(left, [&](Expr each) { return contains(right, each); });
}

bool Builder::contains(const Exprs& list, Expr wanted) {
  return std::ranges::any_of(list, [&](Expr each) { return scalars.same(each, wanted); });
}

Expr Builder::anyIsNull(const Exprs& values) {
  Expr any = scalars.isNull(values.front());
  for (std::size_t i = 1; i < values.size(); ++i)
    any = scalars.choose(scalars.isNull(values[i]), scalars.boolean(true), any);
  return any;
}

ColumnSet Builder::reads(const Exprs& exprs) const {
  Columns columns;
  for (const Expr expr : exprs) columns = concat(std::move(columns), scalars.referencesIn(expr));
  return setOf(columns);
}

ColumnSet Builder::reads(const Plan& plan) const {
  const Properties own = propertiesOf(plan);
  Columns columns = columnsOf(concat(own.groups, own.order));
  for (const Expr* expr : own.expressions) columns = concat(std::move(columns), scalars.referencesIn(*expr));
  return setOf(columns);
}

PlanPtr Builder::select(PlanPtr input, const Columns& columns) {
  if (input->columns == columns) return input;
  return makePlan(Project{references(columns)}, {std::move(input)}, columns);
}

PlanPtr Builder::project(PlanPtr input, Exprs values) {
  Columns columns = newColumns(values);
  return makePlan(Project{std::move(values)}, {std::move(input)}, std::move(columns));
}

PlanPtr Builder::rename(PlanPtr input, const Columns& to) {
  Exprs values = references(input->columns);
  return makePlan(Project{std::move(values)}, {std::move(input)}, to);
}

PlanPtr Builder::whereNotNull(PlanPtr input, Expr value) {
  return filter(std::move(input), {scalars.negate(scalars.isNull(value))});
}

PlanPtr Builder::extend(PlanPtr input, const Columns& columns, const Exprs& values) {
  if (columns.empty()) return input;
  const Columns kept = input->columns;
  return makePlan(Project{concat(references(kept), values)}, {std::move(input)}, concat(kept, columns));
}

ColumnId Builder::columnFor(PlanPtr& plan, Expr value) {
  const auto existing = scalars.asColumn(value);
  if (existing && std::count(plan->columns.begin(), plan->columns.end(), *existing) > 0) return *existing;
  const ColumnId column = scalars.newColumn(value);
  plan = extend(plan, {column}, {value});
  return column;
}

PlanPtr Builder::domainOf(PlanPtr input, const Columns& columns) {
  const PlanPtr values = project(std::move(input), concat({scalars.image(columns)}, references(columns)));
  Keys keys{scalars.imageKey(values->columns.front())};
  for (std::size_t i = 1; i < values->columns.size(); ++i) keys.push_back({values->columns[i]});
  return distinct(values, keys);
}

PlanPtr Builder::padWithNulls(PlanPtr input, const Columns& columns) {
  const ColumnSet present = setOf(input->columns);
  Exprs values;
  for (const ColumnId column : columns) {
    values.push_back(present.contains(column) ? scalars.reference(column) : scalars.nullLike(column));
  }
  return makePlan(Project{std::move(values)}, {std::move(input)}, columns);
}

const ColumnSet& FreeColumns::of(const PlanPtr& plan) {
  if (auto found = known_.find(plan); found != known_.end()) return found->second;
  ColumnSet free = build_.reads(*plan);
  for (const PlanPtr& input : plan->inputs) {
    for (const ColumnId column : input->columns) free.erase(column);
  }
  for (std::size_t i = 0; i < plan->inputs.size(); ++i) {
    ColumnSet below = of(plan->inputs[i]);
    for (std::size_t earlier = 0; plan->as<Join>() && earlier < i; ++earlier) {
      for (const ColumnId column : plan->inputs[earlier]->columns) below.erase(column);
    }
    free.merge(below);
  }
  return known_[plan] = std::move(free);
}

}  // namespace kept::algebra
