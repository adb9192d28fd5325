#include "engine/checks/time_uses.hpp"

#include "engine/checks/refusals.hpp"
#include "query/time/clock.hpp"
#include "query/time/time_flow.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {

namespace {

void refuseEveryUse(const Query* expanded, const std::string& view_name) {
  for (const Node* node : pg::nodesIn(expanded)) {
    if (!query::isClockCall(node)) continue;
    refuseAt(expanded, node,
             {ERRCODE_FEATURE_NOT_SUPPORTED,
              "materialized view \"" + view_name + "\" cannot be immediate and read the current time",
              "No trigger fires when time passes.", "Set kept.maintain = 'async' or 'manual'."});
  }
}

}  // namespace

void checkTimeUses(const Query* expanded, const catalog::Declaration& declaration,
                   const std::string& view_name) {
  if (declaration.maintain.isKeptByWriters()) return refuseEveryUse(expanded, view_name);
  const Node* clock = declaration.tick == 0 ? query::findTimeOutput(expanded) : nullptr;
  if (clock == nullptr) return;
  refuseAt(expanded, clock,
           refusalOf(view_name, "the current time as an output", "Such a value changes at every instant.",
                     "Set kept.tick to how often it should move, as in kept.tick = '1 min', or write it with "
                     "current_date or date_trunc."));
}

}  // namespace kept::engine
