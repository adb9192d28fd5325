#include "engine/checks/time_outputs.hpp"

#include "engine/checks/refusals.hpp"
#include "query/time/time_flow.hpp"

namespace kept::engine {

void refuseTimeOutputs(const Query* expanded, const std::string& view_name) {
  const Node* clock = query::findTimeOutput(expanded);
  if (clock == nullptr) return;
  refuseAt(expanded, clock,
           refusalOf(view_name, "the current time as an output", "Such a value changes at every instant.",
                     "Set kept.tick to how often it should move, as in kept.tick = '1 min', or write it with "
                     "current_date or date_trunc."));
}

}  // namespace kept::engine
