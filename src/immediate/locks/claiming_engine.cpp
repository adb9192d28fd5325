#include "immediate/locks/claiming_engine.hpp"

#include "immediate/locks/claims.hpp"
#include "stats/fields/layout.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
// A claim looks at each row that has its hash. Running totals have one, which the rule goes on to write. Any
// other group may have many, so it is claimed under another hash.
void ClaimingEngine::claim(int state, delta::Producer keys) {
  const store::StateLayout& layout = storage_.layoutOf(state);
  const bool totals = layout.plan.as<algebra::Totals>() != nullptr;
  GroupSet groups;
  keys([&](Row key, Weight /*weight*/) {
    groups.add(totals ? layout.keys.hash(key) : ~layout.keys.hash(key));
  });
  const store::StateRelations& relations = storage_.relationsOf(state);
  immediate::claim(relations.state, relations.byGroup(), groups, totals ? Trace::Follows : Trace::Needed);
  pg::guard([] {
    PopActiveSnapshot();
    PushCopiedSnapshot(GetLatestSnapshot());
  });
}

// The claims are lodged in the first state, under hashes that none of its groups has.
void claimOutput(const SessionView& session_view, delta::Change& change) {
  GroupSet shared;
  const auto add = [&](std::uint64_t hash) {
    shared.add(static_cast<std::int64_t>(combineHashes(session_view.view, hash)));
  };
  if (session_view.locking.claims_rows) {
    const RowFormat& format = *session_view.program->format();
    change.forEach([&](Row row, Weight /*weight*/) { add(format.hash(row, format.allColumns())); });
  }
  if (session_view.locking.claims_targets) {
    const stats::LayoutPtr layout = stats::layoutOf(session_view.view);
    stats::FieldValues values(*layout);
    change.forEach([&](Row row, Weight /*weight*/) { add(std::hash<std::string>()(values.targetOf(row))); });
  }
  if (shared.sorted().empty()) return;
  const store::StateRelations& first = session_view.program->storage.relationsOf(0);
  claim(first.state, first.byGroup(), shared, Trace::Needed);
}

}  // namespace kept::immediate
