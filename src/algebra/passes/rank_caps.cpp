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
    readExactly(root->columns);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) noteReads(**node);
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

  // The ranks, and the columns that they are passed on in.
  void noteRanks(const Plan& plan) {
    const auto* window = plan.as<OrderedWindow>();
    for (std::size_t i = 0; window != nullptr && i < window->calls.size(); ++i) {
      if (ranks(*window, i)) caps_.emplace(addedColumns(plan)[i], 1);
    }
    const auto* op = plan.as<Project>();
    for (std::size_t i = 0; op != nullptr && i < op->values.size(); ++i) {
      if (const auto column = scalars.asColumn(op->values[i]); column && caps_.contains(*column))
        caps_.emplace(plan.columns[i], 1);
    }
  }

  void raise(ColumnId column, std::int64_t cap) {
    if (const auto found = caps_.find(column); found != caps_.end())
      found->second = std::max(found->second, cap);
  }

  void readExactly(const Columns& columns) {
    for (const ColumnId column : columns) raise(column, kNoCap);
  }

  void noteReads(const Plan& plan) {
    const Properties properties = propertiesOf(plan);
    readExactly(columnsOf(concat(properties.groups, properties.order)));
    if (!properties.passes_columns && !plan.as<Project>() && !plan.as<Join>() && !plan.as<Aggregate>()) {
      for (const PlanPtr& input : plan.inputs) readExactly(input->columns);
    }
    for (std::size_t i = 0; i < properties.expressions.size(); ++i) {
      const Expr expr = *properties.expressions[i];
      for (const ColumnId column : scalars.columnsOf(expr)) {
        if (!caps_.contains(column)) continue;
        if (plan.as<Project>() && scalars.asColumn(expr)) {
          raise(column, caps_.at(plan.columns[i]));
        } else {
          const auto greatest = scalars.greatestCompared(expr, column);
          raise(column, greatest ? *greatest + 1 : kNoCap);
        }
      }
    }
  }

  std::unordered_map<ColumnId, std::int64_t> caps_;
};

}  // namespace

PlanPtr capRanks(const PlanPtr& plan, Scalars& scalars) {
  RankCaps caps(plan, scalars);
  return rebuild(plan,
                 [&](const PlanPtr& node, Plans inputs) { return caps.rewrite(node, std::move(inputs)); });
}

}  // namespace kept::algebra
