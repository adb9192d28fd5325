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

// A cutoff is a tie of the last leading row, and null if the partition does not reach the limit. That of the
// latest partition is remembered, so the input must stay as it is.
class Cutoffs {
 public:
  Cutoffs(const TopK& op, OrderedState& input) : op_(op), input_(input) {}

  const HeldEntry& of(Row row) {
    if (member_ && input_.agreement(member_->row, row) != OrderedState::Agreement::None) return cutoff_;
    member_ = input_.hold({row, 0});
    return cutoff_ = input_.nth(row, std::nullopt, false, op_.limit.value_or(0), op_.dense);
  }

 private:
  const TopK& op_;
  OrderedState& input_;
  HeldEntry member_;
  HeldEntry cutoff_;
};

}  // namespace

ChangePtr changeWithTies(const Plan& plan, Change& input, Batch& batch) {
  OrderedState& order = batch.orderOf(*plan.inputs[1]);
  const ChangePtr difference = batch.engine.newChange(plan.columns);
  const ChangePtr old_cutoffs = batch.engine.newChange(plan.columns);
  const ChangePtr had_none = batch.engine.newChange(plan.columns);  // the rows whose partitions did not
  Cutoffs before(*plan.as<TopK>(), order);
  order.forEachByGroup(input, [&](Row row, Weight weight) {
    const HeldEntry& cutoff = before.of(row);
    if (!isBeyond(order, row, cutoff)) difference->add(row, weight);
    cutoff ? old_cutoffs->add(cutoff->row, 1) : had_none->add(row, 1);
  });
  batch.changeOf(*plan.inputs[1]);

  Cutoffs after(*plan.as<TopK>(), order);
  const auto leave = [&](Row row, Weight weight) { difference->add(row, -weight); };
  old_cutoffs->forEach([&](Row row, Weight /*weight*/) {
    const HeldEntry& cutoff = after.of(row);
    isBeyond(order, row, cutoff) ? readBetween(order, cutoff->row, order.hold({row, 0}), leave)
                                 : readBetween(order, row, cutoff, *difference);
  });
  const ChangePtr first_cutoffs = batch.engine.newChange(plan.columns);
  order.forEachByGroup(*had_none, [&](Row row, Weight /*weight*/) {
    if (const HeldEntry& cutoff = after.of(row)) first_cutoffs->add(cutoff->row, 1);
  });
  first_cutoffs->forEach([&](Row row, Weight /*weight*/) { readBetween(order, row, nullptr, leave); });
  batch.stateOf(plan).apply(*difference);
  return difference;
}

}  // namespace kept::delta
