// kept.capture, the trigger function.
#include <set>

#include "immediate/capture/captured.hpp"
#include "immediate/members.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
}

namespace kept::immediate {
namespace {

Oid viewOf(const Trigger& trigger) { return atooid(trigger.tgargs[0]); }

void captureRow(const TriggerData& event) {
  Captured* captured = capturedFor(viewOf(*event.tg_trigger));
  if (captured == nullptr) return;
  const auto add = [&](TupleTableSlot* slot, delta::Weight weight) {
    pg::call(slot_getallattrs, slot);
    captured->add(RelationGetRelid(event.tg_relation), {slot->tts_values, slot->tts_isnull}, weight);
  };
  add(event.tg_trigslot, TRIGGER_FIRED_BY_INSERT(event.tg_event) ? 1 : -1);
  if (TRIGGER_FIRED_BY_UPDATE(event.tg_event)) add(event.tg_newslot, 1);
}

bool mayConcern(const TriggerData& event, const SessionView& session_view) {
  const auto used = session_view.attributes.find(RelationGetRelid(event.tg_relation));
  if (!TRIGGER_FIRED_BY_UPDATE(event.tg_event) || used == session_view.attributes.end() ||
      !session_view.program->recomputedParts().empty())
    return true;
  return std::ranges::any_of(used->second, [&](int number) {
    return bms_is_member(number - FirstLowInvalidHeapAttributeNumber, event.tg_updatedcols);
  });
}

// A writer that locked rows first and then waited for its turn would deadlock with one that has the turn
// and wants those rows. So the table's first trigger waits for all turns, in the order of their views.
void lockWholeViews(const TriggerData& event) {
  boost::container::small_vector<Oid, 4> views;
  const TriggerDesc* all = event.tg_relation->trigdesc;
  for (int i = 0; all != nullptr && i < all->numtriggers; ++i) {
    const Trigger& trigger = all->triggers[i];
    if (!trigger.tgisinternal || trigger.tgfoid != event.tg_trigger->tgfoid ||
        TRIGGER_FOR_ROW(trigger.tgtype))
      continue;
    if (views.empty() && trigger.tgoid != event.tg_trigger->tgoid) return;
    views.push_back(viewOf(trigger));
  }
  std::set<Oid> whole;
  for (const Oid view : views) {
    const SessionViewPtr session_view = enter(view);
    if (!session_view || !mayConcern(event, *session_view)) continue;
    if (session_view->locking.whole()) whole.insert(view);
    for (const Oid dependent : session_view->dependents) {
      if (const SessionViewPtr above = enter(dependent); above && above->locking.whole())
        whole.insert(dependent);
    }
  }
  for (const Oid view : whole) lockWhole(view);
}

}  // namespace
}  // namespace kept::immediate

KEPT_FUNCTION(kept_capture) {
  using namespace kept::immediate;  // NOLINT(google-build-using-namespace)
  const auto* event = kept::pg::as<TriggerData>(fcinfo->context);
  if (!CALLED_AS_TRIGGER(fcinfo) || !event->tg_trigger->tgisinternal) {
    kept::pg::raise({ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED,
                     "kept.capture is only for pg_kept's own triggers", "",
                     "Set kept.maintain = 'immediate' on a view, and it gets them."});
  }
  if (TRIGGER_FIRED_FOR_ROW(event->tg_event)) {
    captureRow(*event);
  } else if (TRIGGER_FIRED_BY_TRUNCATE(event->tg_event)) {
    followTruncate(viewOf(*event->tg_trigger), RelationGetRelid(event->tg_relation));
  } else {
    lockWholeViews(*event);
  }
  return PointerGetDatum(nullptr);
}
