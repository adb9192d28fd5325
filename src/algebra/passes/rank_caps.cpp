// A new first row raises the rank of all the others. If a rank is only compared with constants, as in
// `row_number() = 1`, all ranks beyond the greatest of those can be stored as one, and then few rows change.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

constexpr std::int64_t kNoCap = OrderedWindow::kNoCap;

class RankCaps : Builder {
 public:
  RankCaps(const PlanPtr& root, Scalars& scalars) : Builder(scalars) {
    const std::vector<const Plan*> nodes = nodesOf(root);
    for (const Plan* node : nodes) noteRanks(*node);
    if (caps_.empty()) return;
    for (const Plan* node : nodes) noteDerived(*node);
    for (const Plan* node : nodes) noteReads(*node);
    read(references(root->columns));
  }

  PlanPtr rewrite(const PlanPtr& plan, Plans inputs) {
    if (!plan->as<OrderedWindow>()) return withSameColumns(plan, std::move(inputs));
    OrderedWindow op = *plan->as<OrderedWindow>();
    const Columns results = addedColumns(*plan);
    for (std::size_t i = 0; i < results.size(); ++i)
      op.caps.push_back(ranks(op, i) ? caps_.at(results[i]) : kNoCap);
    return makePlan(std::move(op), std::move(inputs), plan->columns);
  }

 private:
  bool ranks(const Window& op, std::size_t call) {
    const Frame::Resume resume = scalars.frameOf(op.calls[call], op.frame, op.order).resume;
    return resume == Frame::Resume::Number || resume == Frame::Resume::Rank;
  }

  void noteRanks(const Plan& plan) {
    const auto* window = plan.as<OrderedWindow>();
    for (std::size_t i = 0; window != nullptr && i < window->calls.size(); ++i) {
      if (ranks(*window, i)) caps_.emplace(addedColumns(plan)[i], 1);
    }
  }

  void noteDerived(const Plan& plan) {
    const auto* op = plan.as<Project>();
    for (std::size_t i = 0; op != nullptr && i < op->values.size(); ++i) {
      const Expr value = scalars.substitute(op->values[i], derived_);
      const Columns named = scalars.referencesIn(value);
      if (named.size() == 1 && caps_.contains(named.front()) && !caps_.contains(plan.columns[i]))
        derived_.emplace(plan.columns[i], value);
    }
  }

  void read(const Exprs& exprs) {
    for (const Expr expr : substitute(exprs, derived_)) {
      for (const ColumnId column : scalars.columnsOf(expr)) {
        const auto found = caps_.find(column);
        if (found == caps_.end()) continue;
        const auto greatest = scalars.greatestCompared(expr, column);
        found->second = std::max(found->second, greatest ? *greatest + 1 : kNoCap);
      }
    }
  }

  void noteReads(const Plan& plan) {
    const Properties properties = propertiesOf(plan);
    read(references(columnsOf(concat(properties.groups, properties.order))));
    if (!properties.passes_columns && !plan.as<Project>() && !plan.as<Join>() && !plan.as<Aggregate>()) {
      for (const PlanPtr& input : plan.inputs) read(references(input->columns));
    }
    for (std::size_t i = 0; i < properties.expressions.size(); ++i) {
      const Expr expr = *properties.expressions[i];
      // The branches of a union can each define a column in their own way.
      const bool passes_on = plan.as<Project>() &&
                             scalars.same(scalars.substitute(expr, derived_),
                                          scalars.substitute(scalars.reference(plan.columns[i]), derived_));
      if (!passes_on) read({expr});
    }
  }

  Substitution derived_;  // the columns that are computed from one rank alone
  std::unordered_map<ColumnId, std::int64_t> caps_;
};

}  // namespace

PlanPtr capRanks(const PlanPtr& plan, Scalars& scalars) {
  RankCaps caps(plan, scalars);
  return rebuild(plan,
                 [&](const PlanPtr& node, Plans inputs) { return caps.rewrite(node, std::move(inputs)); });
}

}  // namespace kept::algebra
