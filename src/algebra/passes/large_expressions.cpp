// A computed column is written out wherever it is named, by the passes and then by PostgreSQL's planner. In a
// chain of subqueries that each name the one before twice, the expression doubles at every level. Nothing is
// written out across a stored copy, so one is put in where an expression would grow large.
#include "algebra/passes/passes.hpp"

namespace kept::algebra {
namespace {

constexpr std::size_t kMostAddedReferences = 250;

// For each computed column, the references that it has when written out.
using Sizes = std::unordered_map<ColumnId, std::size_t>;

std::size_t sizeOf(ColumnId column, const Sizes& sizes) {
  const auto found = sizes.find(column);
  return found != sizes.end() ? found->second : 1;
}

std::size_t sizeOf(const Columns& references, const Sizes& sizes) {
  std::size_t size = 0;
  for (const ColumnId column : references) size += sizeOf(column, sizes);
  return size;
}

class Limiter {
 public:
  explicit Limiter(Scalars& scalars) : scalars_(scalars) {}

  PlanPtr rewrite(PlanPtr plan) {
    if (growsLarge(*plan)) {
      Plans inputs = plan->inputs;
      for (PlanPtr& input : inputs) {
        if (!sizes_[input].empty()) input = makePlan(Copy{}, {input}, input->columns);
      }
      plan = withInputs(*plan, std::move(inputs));
    }
    Sizes sizes = isStateful(*plan) ? Sizes() : sizesBelow(*plan);
    if (const auto* op = plan->as<Project>()) {
      const Sizes below = std::exchange(sizes, {});
      for (std::size_t i = 0; i < op->values.size(); ++i) {
        const std::size_t size = sizeOf(scalars_.referencesIn(op->values[i]), below);
        if (size > 1) sizes[plan->columns[i]] = size;
      }
    }
    sizes_[plan] = std::move(sizes);
    return plan;
  }

 private:
  Sizes sizesBelow(const Plan& plan) {
    Sizes sizes;
    for (const PlanPtr& input : plan.inputs) {
      for (const auto& [column, size] : sizes_[input]) {
        std::size_t& largest =
            sizes[plan.as<UnionAll>() ? plan.columns[positionOf(input->columns, column)] : column];
        largest = std::max(largest, size);
      }
    }
    return sizes;
  }

  // An expression that is large as the user wrote it may be passed on.
  bool growsLarge(const Plan& plan) {
    const Sizes below = sizesBelow(plan);
    return !below.empty() && std::ranges::any_of(propertiesOf(plan).expressions, [&](const Expr* expr) {
      const Columns references = scalars_.referencesIn(*expr);
      std::size_t largest = 0;
      for (const ColumnId column : references) largest = std::max(largest, sizeOf(column, below));
      return sizeOf(references, below) > largest + references.size() + kMostAddedReferences;
    });
  }

  Scalars& scalars_;
  std::unordered_map<PlanPtr, Sizes> sizes_;
};

}  // namespace

PlanPtr limitExpressions(const PlanPtr& plan, Scalars& scalars) {
  Limiter limiter(scalars);
  return transform(plan, [&](const PlanPtr& node) { return limiter.rewrite(node); });
}

}  // namespace kept::algebra
