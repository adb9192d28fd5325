// A rule joins a change to the top of a chain of joins, as in Δ ⋈ (T ⟕ A₁ ⟕ … ⟕ A₂₀). The planner would plan
// the chain's inner part alone, and so read all of T. Here that becomes (Δ ⋈ T) ⟕ A₁ ⟕ … ⟕ A₂₀, in which
// every part begins with the change.
//
// A left, semi, anti or mark join works on each left row alone. So it may change places with any other join,
// as long as what its own conditions read comes first, and the conditions that read its columns come after.
#include "algebra/join_order.hpp"

#include "algebra/use_indexes.hpp"

namespace kept::algebra {
namespace {

std::size_t relationsIn(const Plan& plan) {
  if (plan.inputs.empty()) return plan.as<Argument>() ? 0 : 1;
  if (plan.as<UnionAll>() || isStateful(plan)) return 1;
  const auto* op = plan.as<Join>();
  if (op == nullptr) return relationsIn(*plan.input());
  std::size_t relations = 0;
  for (std::size_t i = 0; i < (op->kind == Join::Kind::Inner ? plan.inputs.size() : 2); ++i)
    relations += relationsIn(*plan.inputs[i]);
  return relations;
}

class JoinOrder : Builder {
  using Kind = Join::Kind;

 public:
  JoinOrder(Scalars& scalars, FreeColumns& free) : Builder(scalars), free_(free) {}

  // Null if the change leads to a part of the join only by way of a cross join.
  PlanPtr fromChange(const PlanPtr& plan) {
    const Substitution values = flatten(plan);
    for (const Expr column : references(plan->columns))
      outputs_.push_back(scalars.substitute(column, values));
    reduceLeftJoins();
    for (const Expr condition : conditions_) pending_.emplace_back(condition, scalars.columnsOf(condition));
    for (Part& part : parts_) {
      part.needs = reads(part.conditions);
      for (const ColumnId column : part.rows->columns) part.needs.erase(column);
    }
    const auto is_change = [](const Part& part) {
      return part.kind == Kind::Inner && hasArgument(*part.rows);
    };
    for (auto change = std::ranges::find_if(parts_, is_change); change != parts_.end();
         change = std::find_if(change, parts_.end(), is_change))
      change = add(change);
    if (!rows_) return nullptr;
    while (!parts_.empty()) {
      const auto part = next();
      if (part == parts_.end()) return nullptr;
      add(part);
    }
    return makePlan(Project{outputs_}, {rows_}, plan->columns);
  }

 private:
  // One input of the flat join. Its columns are new ones, as a shared subplan may occur twice.
  struct Part {
    PlanPtr rows;
    Kind kind = Kind::Inner;
    Exprs conditions{};  // none for an inner join
    ColumnId mark = 0;
    ColumnSet needs{};
  };
  using Parts = std::vector<Part>;

  PlanPtr renamed(const PlanPtr& plan, Substitution& values) {
    PlanPtr rows = project(plan, references(plan->columns));
    for (std::size_t i = 0; i < plan->columns.size(); ++i)
      values[plan->columns[i]] = scalars.reference(rows->columns[i]);
    return rows;
  }

  // Adds the plan's parts and conditions, and gives its columns in terms of the parts'.
  Substitution flatten(const PlanPtr& plan) {
    const auto is_lateral = [&](const PlanPtr& input) { return !free_.of(input).empty(); };
    if (plan->as<Join>() && std::ranges::none_of(plan->inputs, is_lateral)) return flattenJoin(*plan);
    Substitution values;
    if (const auto* op = plan->as<Filter>()) {
      values = flatten(plan->input());
      conditions_ = concat(std::move(conditions_), substitute(op->conditions, values));
    } else if (const auto* clocked = plan->as<Clocked>()) {
      values = flatten(plan->input());
      const Expr value = scalars.substitute(clocked->predicate, values);
      values[plan->columns.back()] = value;
    } else if (const auto* project = plan->as<Project>()) {
      const Exprs computed = substitute(project->values, flatten(plan->input()));
      for (std::size_t i = 0; i < computed.size(); ++i) values[plan->columns[i]] = computed[i];
    } else {
      parts_.push_back({renamed(plan, values)});
    }
    return values;
  }

  Substitution flattenJoin(const Plan& plan) {
    const Join& op = *plan.as<Join>();
    Substitution values = flatten(plan.input());
    if (op.kind == Kind::Inner) {
      for (std::size_t i = 1; i < plan.inputs.size(); ++i) values.merge(flatten(plan.inputs[i]));
      conditions_ = concat(std::move(conditions_), substitute(op.conditions, values));
    } else {
      Part part{renamed(plan.inputs[1], values), op.kind};
      part.conditions = substitute(op.conditions, values);
      if (op.kind == Kind::Mark) {
        part.mark = scalars.newColumn(scalars.boolean(true));
        values[plan.columns.back()] = scalars.reference(part.mark);
      }
      parts_.push_back(std::move(part));
    }
    Substitution shown;
    for (const ColumnId column : plan.columns) shown[column] = values.at(column);
    return shown;
  }

  // A left join whose unmatched rows fail a condition is an inner one, and the change may enter by its right.
  void reduceLeftJoins() {
    for (std::size_t i = parts_.size(); i-- > 0;) {
      if (parts_[i].kind != Kind::Left) continue;
      const ColumnSet padded = setOf(parts_[i].rows->columns);
      if (std::ranges::none_of(conditions_, [&](Expr each) { return scalars.rejectsNulls(each, padded); }))
        continue;
      const Part part = parts_[i];
      parts_.erase(parts_.begin() + static_cast<std::ptrdiff_t>(i));
      conditions_ = concat(std::move(conditions_), part.conditions);
      const Substitution values = flatten(part.rows);
      conditions_ = substitute(conditions_, values);
      outputs_ = substitute(outputs_, values);
      for (Part& other : parts_) other.conditions = substitute(other.conditions, values);
      i = parts_.size();
    }
  }

  // The conditions that tie the part to the rows so far, and to nothing else.
  Exprs linksTo(const Part& part) {
    const ColumnSet own = setOf(part.rows->columns);
    const auto is_there = [&](ColumnId column) { return own.contains(column) || known_.contains(column); };
    Exprs links;
    for (const auto& [condition, read] : pending_) {
      if (intersects(read, own) && intersects(read, known_) && std::ranges::all_of(read, is_there))
        links.push_back(condition);
    }
    return links;
  }

  // The first that can be looked up, or else the first that has a link.
  Parts::iterator next() {
    auto linked = parts_.end();
    for (auto part = parts_.begin(); part != parts_.end(); ++part) {
      if (part->kind != Kind::Inner) {
        if (within(part->needs, known_)) return part;
        continue;
      }
      const Exprs links = linksTo(*part);
      if (links.empty()) continue;
      const Searches searches = searchesOn(links, *part->rows, known_, scalars);
      if (accessTo(*part->rows, searches, scalars) != Access::None) return part;
      linked = std::min(linked, part);
    }
    const auto leads_on = [&](const auto& condition) { return intersects(condition.second, known_); };
    if (linked != parts_.end() || std::ranges::any_of(pending_, leads_on)) return linked;
    return std::ranges::find(parts_, Kind::Inner, &Part::kind);
  }

  Parts::iterator add(Parts::iterator part) {
    if (part->kind == Kind::Inner || part->kind == Kind::Left) known_.merge(setOf(part->rows->columns));
    if (part->kind == Kind::Mark) known_.insert(part->mark);
    Exprs ready;
    std::erase_if(pending_, [&](const auto& condition) {
      if (!within(condition.second, known_)) return false;
      ready.push_back(condition.first);
      return true;
    });
    if (!rows_) {
      rows_ = filter(part->rows, ready);
    } else if (part->kind == Kind::Inner) {
      rows_ = join(Kind::Inner, {rows_, part->rows}, ready);
    } else {
      rows_ = filter(join(part->kind, {rows_, part->rows}, part->conditions, part->mark), ready);
    }
    return parts_.erase(part);
  }

  FreeColumns& free_;
  Parts parts_;
  Exprs conditions_;
  Exprs outputs_;
  std::vector<std::pair<Expr, ColumnSet>> pending_;  // the conditions that wait for what they read
  PlanPtr rows_;
  ColumnSet known_;
};

PlanPtr ordered(const PlanPtr& plan, Scalars& scalars, FreeColumns& free, std::size_t most) {
  if (!hasArgument(*plan)) return plan;
  if (plan->as<Join>() && relationsIn(*plan) > most && free.of(plan).empty()) {
    if (PlanPtr result = JoinOrder(scalars, free).fromChange(plan)) return result;
  }
  Plans inputs;
  for (const PlanPtr& input : plan->inputs) inputs.push_back(ordered(input, scalars, free, most));
  return withSameColumns(plan, std::move(inputs));
}

}  // namespace

PlanPtr orderLargeJoins(const PlanPtr& query, Scalars& scalars, std::size_t most) {
  FreeColumns free(scalars);
  return ordered(query, scalars, free, most);
}

}  // namespace kept::algebra
