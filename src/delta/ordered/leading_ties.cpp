// The leading rows may be very many. With c for a partition's cutoff before the batch, and c' for that after,
//
//   ΔT = (ΔX up to c) + (X' up to c') − (X' up to c),
//
// and the last two differ only by the rows between the cutoffs.
#include "delta/ordered/leading_ties.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

bool isBeyond(OrderedState& input, Row row, const HeldEntry& cutoff) {
  return cutoff && input.precedes({cutoff->row, 0}, {row, 0});
}

// The rows after the ties of one cutoff, and up to those of another, or with none to the partition's end.
void readBetween(OrderedState& input, Row from, const HeldEntry& to, Sink sink) {
  input.scan(from, OrderedState::kLast, false, [&](const Entry& entry) {
    if (isBeyond(input, entry.row, to)) return false;
    sink(entry.row, entry.number);
    return true;
  });
}

// A cutoff is a tie of the last leading row, and null if the partition does not reach the limit. Those of
// recent partitions are remembered, so the input must stay as it is.
class Cutoffs {
 public:
  Cutoffs(const TopK& op, OrderedState& input) : op_(op), input_(input) {}

  HeldEntry of(Row row) {
    constexpr std::size_t kMostKnown = 1000;
    if (known_.size() == kMostKnown) known_.clear();
    auto& [member, cutoff] = known_[input_.groupHashOf(row)];
    if (!member || input_.agreement(member->row, row) == OrderedState::Agreement::None)
      std::tie(member, cutoff) = std::pair(
          input_.hold({row, 0}), input_.nth(row, std::nullopt, false, op_.limit.value_or(0), op_.dense));
    return cutoff;
  }

 private:
  const TopK& op_;
  OrderedState& input_;
  std::unordered_map<std::int64_t, std::pair<HeldEntry, HeldEntry>> known_;
};

}  // namespace

ChangePtr changeWithTies(const Plan& plan, Change& input, Batch& batch) {
  OrderedState& order = batch.orderOf(*plan.inputs[1]);
  const ChangePtr difference = batch.engine.newChange(plan.columns);
  const ChangePtr old_cutoffs = batch.engine.newChange(plan.columns);
  const ChangePtr had_none = batch.engine.newChange(plan.columns);  // the rows whose partitions did not
  Cutoffs before(*plan.as<TopK>(), order);
  order.forEachNearby(input, [&](Row row, Weight weight) {
    const HeldEntry cutoff = before.of(row);
    if (!isBeyond(order, row, cutoff)) difference->add(row, weight);
    cutoff ? old_cutoffs->add(cutoff->row, 1) : had_none->add(row, 1);
  });
  batch.changeOf(*plan.inputs[1]);

  Cutoffs after(*plan.as<TopK>(), order);
  const auto leave = [&](Row row, Weight weight) { difference->add(row, -weight); };
  old_cutoffs->forEach([&](Row row, Weight /*weight*/) {
    const HeldEntry cutoff = after.of(row);
    isBeyond(order, row, cutoff) ? readBetween(order, cutoff->row, order.hold({row, 0}), leave)
                                 : readBetween(order, row, cutoff, *difference);
  });
  const ChangePtr first_cutoffs = batch.engine.newChange(plan.columns);
  had_none->forEach([&](Row row, Weight /*weight*/) {
    if (const HeldEntry cutoff = after.of(row)) first_cutoffs->add(cutoff->row, 1);
  });
  first_cutoffs->forEach([&](Row row, Weight /*weight*/) { readBetween(order, row, nullptr, leave); });
  batch.stateOf(plan).apply(*difference);
  return difference;
}

}  // namespace kept::delta
