#include "immediate/locks/claiming_engine.hpp"

#include "immediate/locks/claims.hpp"
#include "stats/fields/layout.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
namespace {

using delta::Change;
using delta::Row;
using delta::Weight;

class ClaimingState final : public delta::State {
 public:
  ClaimingState(delta::State& state, const SessionView::BoundState& bound) : state_(state), bound_(bound) {}

  void apply(Change& change) override { claimed().apply(change); }
  void eraseGroups(Change& keys, delta::Sink erased) override { claimed().eraseGroups(keys, erased); }
  void replace(delta::Producer rows, Change* difference) override { claimed().replace(rows, difference); }
  void clear() override { claimed().clear(); }

  void readGroups(Change& keys, delta::Sink sink) override {
    const auto all = [&](delta::Sink take) { keys.forEach(take); };
    claimOnce(all, bound_.layout.keys.format().allColumns(), Trace::Needed);
    state_.readGroups(keys, sink);
  }

  void accumulate(delta::Producer rows, Change* output, Change* stale) override {
    claimOnce(rows, bound_.layout.input_key_positions, Trace::Follows);
    state_.accumulate(rows, output, stale);
  }

 private:
  delta::State& claimed() {
    if (!claimed_) throw std::logic_error("a rule writes a state before it names its groups");
    return state_;
  }

  void claimOnce(delta::Producer rows, const std::vector<std::size_t>& key_positions, Trace trace) {
    if (std::exchange(claimed_, true)) return;
    GroupSet groups;
    RowBuffer key(key_positions.size());
    rows([&](Row row, Weight /*weight*/) {
      key.pick(row, key_positions);
      groups.add(bound_.layout.keys.hash(key.row()));
    });
    claim(bound_.relation, bound_.hash_index, groups, trace);
    pg::guard([] {
      PopActiveSnapshot();
      PushCopiedSnapshot(GetLatestSnapshot());
    });
  }

  delta::State& state_;
  const SessionView::BoundState& bound_;
  bool claimed_ = false;
};

}  // namespace

delta::State& ClaimingEngine::state(int number) {
  auto& state = claiming_[number];
  if (!state)
    state = std::make_unique<ClaimingState>(engine::Engine::state(number), session_view_.states.at(number));
  return *state;
}

// The claims are lodged in the first state, under hashes that none of its groups has.
void claimOutput(const SessionView& session_view, Change& change) {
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
  claim(session_view.states.front().relation, session_view.states.front().hash_index, shared, Trace::Needed);
}

}  // namespace kept::immediate
