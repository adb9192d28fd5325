// The domain of a lateral subplan is the set of values that its outer columns take. Joining it in at
// the leaves evaluates the subplan for all of them at once, each row tagged with its value's image.
// Images, because the values may be null, lack an equality, or be equal and yet give different
// results, as 1.0 and 1.00 do.
#include "algebra/lateral/lateral.hpp"

namespace kept::algebra {
namespace {

class DomainPusher : Builder {
 public:
  struct Tagged {
    PlanPtr plan{};
    ColumnId tag = 0;
    Columns values{};  // the outer columns' values, while the plan still carries them
  };

  DomainPusher(const PlanPtr& outer, Columns parameters, Scalars& scalars, FreeColumns& free)
      : Builder(scalars),
        parameters_(std::move(parameters)),
        free_(free),
        domain_(domainOf(outer, parameters_)) {}

  Tagged push(const PlanPtr& plan) {
    if (auto found = done_.find(plan.get()); found != done_.end()) return found->second;
    Tagged result = rewrite(plan);
    return done_[plan.get()] = std::move(result);
  }

  Expr sameTag(ColumnId first, ColumnId second) { return scalars.equalAs(scalars.imageKey(first), second); }

 private:
  bool correlated(const PlanPtr& plan) { return intersects(free_.of(plan), setOf(parameters_)); }

  Tagged domain() {
    const PlanPtr copy = project(domain_, references(domain_->columns));
    return {copy, copy->columns.front(), {copy->columns.begin() + 1, copy->columns.end()}};
  }

  // The operator, reading the outer values from `input`, which is made to carry them if it must.
  Plan bound(const Plan& plan, Tagged& input) {
    if (!intersects(reads(plan), setOf(parameters_))) return plan;
    if (input.values.empty()) {
      const Tagged values = domain();
      input = {join(Join::Kind::Inner, {input.plan, values.plan}, {sameTag(input.tag, values.tag)}),
               input.tag, values.values};
    }
    const Substitution replacements = renaming(parameters_, input.values);
    return withExpressions(plan, [&](Expr expr) { return scalars.substitute(expr, replacements); });
  }

  Tagged rewrite(const PlanPtr& plan) {
    if (!correlated(plan)) {
      Tagged all = domain();
      all.plan = join(Join::Kind::Inner, {all.plan, plan}, {});
      return all;
    }
    if (plan->as<UnionAll>()) return united(*plan);
    if (plan->as<Join>()) return joined(*plan);
    Tagged input = push(plan->input());
    const Plan op = bound(*plan, input);
    if (const auto* project = op.as<Project>()) {
      const Exprs carried = references(concat({input.tag}, input.values));
      const Columns columns = newColumns(carried);
      return {makePlan(Project{concat(project->values, carried)}, {input.plan}, concat(op.columns, columns)),
              columns.front(),
              {columns.begin() + 1, columns.end()}};
    }
    if (!isStateful(op)) return {withInputs(op, {input.plan}), input.tag, input.values};

    const PlanPtr grouped = withGroupKeys(op, input.plan, {scalars.imageKey(input.tag)});
    if (!alwaysOneRow(op)) return {grouped, input.tag};
    Tagged all = domain();
    all.plan = joinScalarAggregate(all.plan, grouped, {sameTag(all.tag, input.tag)}, op.columns, scalars);
    return all;
  }

  Tagged united(const Plan& plan) {
    Plans inputs;
    for (const PlanPtr& input : plan.inputs) {
      const Tagged branch = push(input);
      inputs.push_back(select(branch.plan, concat(input->columns, {branch.tag})));
    }
    const ColumnId tag = scalars.newColumn(scalars.reference(inputs.front()->columns.back()));
    return {makePlan(UnionAll{}, std::move(inputs), concat(plan.columns, {tag})), tag};
  }

  Tagged joined(const Plan& plan) {
    const bool inner = std::get<Join>(plan.op).kind == Join::Kind::Inner;
    const std::size_t driver = inner && !correlated(plan.inputs[0]) && correlated(plan.inputs[1]) ? 1 : 0;
    Tagged result = push(plan.inputs[driver]);
    Plan op = bound(plan, result);
    Plans inputs = plan.inputs;
    inputs[driver] = result.plan;
    if (driver == 0 && correlated(plan.inputs[1])) {
      const Tagged right = push(plan.inputs[1]);
      inputs[1] = right.plan;
      std::get<Join>(op.op).conditions.push_back(sameTag(result.tag, right.tag));
    }
    result.plan = withInputs(op, std::move(inputs));
    return result;
  }

  Columns parameters_;
  FreeColumns& free_;
  PlanPtr domain_;
  std::unordered_map<const Plan*, Tagged> done_;
};

}  // namespace

Pulled joinWithDomain(const PlanPtr& plan, PlanPtr& outer, Scalars& scalars, FreeColumns& free) {
  Columns parameters = outer->columns;
  std::erase_if(parameters, [&](ColumnId column) { return !free.of(plan).contains(column); });
  DomainPusher pusher(outer, parameters, scalars, free);
  const DomainPusher::Tagged tagged = pusher.push(plan);
  const ColumnId tag = Builder(scalars).columnFor(outer, scalars.image(parameters));
  return {tagged.plan, {pusher.sameTag(tag, tagged.tag)}};
}

}  // namespace kept::algebra
