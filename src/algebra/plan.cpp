#include "algebra/plan.hpp"

namespace kept::algebra {

// Only the owner of a plan may write through `expressions`.
Properties propertiesOf(const Plan& plan) {
  return std::visit([](auto& op) { return op.properties(); }, const_cast<Plan&>(plan).op);
}

}  // namespace kept::algebra
