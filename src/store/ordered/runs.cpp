// The part of an ordered state that stores its entries in runs. No run begins between the first and the last
// entry of another, so an entry is in the last run that does not begin after it. Entries that the index could
// not tell apart are in one run.
#include "row/packer.hpp"
#include "store/ordered/ordered_state.hpp"
#include "store/ordered/run.hpp"

#include "pg/postgres.hpp"

namespace kept::store {
namespace {

constexpr std::size_t kMostRunBytes = BLCKSZ / 4;  // so that it is not toasted

}  // namespace

// Writes anew each run that a change touches. It reads the state as it was before.
class OrderedState::RunMerger {
 public:
  RunMerger(OrderedState& state, Table::Insert insert, bool splits, delta::Change* output)
      : state_(state),
        insert_(insert),
        output_(output),
        splits_(splits),
        is_first_load_(!splits && state.table_.neverWritten()),
        old_(*state.layout_.format),
        new_(*state.layout_.format) {}

  // In the index's order.
  void add(Row row, Weight weight) {
    const std::int64_t hash = state_.order_.groupHashOf(row);
    if (std::exchange(hash_, hash) != hash) finish();
    if (!is_first_load_ && !reaches(row)) moveTo(row);
    while (next_ < old_.size() && compare(old_[next_].row, row) < 0) put(old_[next_++]);
    for (std::size_t i = next_; i < old_.size() && compare(old_[i].row, row) == 0; ++i) {
      if (isSame(old_[i].row, row)) return old_.set(i, sum(old_[i], row, weight));
    }
    // Several rows can be of one group of Counts.
    for (std::size_t i = new_.size(); hasResults() && i > 0 && compare(new_[i - 1].row, row) == 0; --i) {
      if (isSame(new_[i - 1].row, row)) return new_.set(i - 1, sum(new_[i - 1], row, weight));
    }
    put(sum({row, 0}, row, weight));
  }

  void finish() {
    putRest();
    store();
    if (replaced_) state_.table_.erase(*replaced_);
    replaced_ = found_ = std::nullopt;
    most_bytes_ = kMostRunBytes;
    searches_ = 0;
  }

 private:
  bool isSame(Row left, Row right) { return state_.same(left, right, state_.layout_.hashed); }
  [[nodiscard]] bool hasResults() const { return state_.layout_.hashed.size() < sum_.values.size(); }

  // The columns that do not tell entries apart are the results of Counts, which add up as the number does.
  Entry sum(const Entry& known, Row row, Weight weight) {
    const Entry total{hasResults() ? sum_.row() : row, known.number + weight};
    if (hasResults()) sum_.pick(row, state_.layout_.hashed);
    for (std::size_t i = state_.layout_.hashed.size(); i < sum_.values.size(); ++i) {
      const Weight count =
          (known.number > 0 ? DatumGetInt64(known.row.values[i]) : 0) + weight * DatumGetInt64(row.values[i]);
      if (count < 0) raiseMissingRow(state_.relations_.state);
      sum_.set(i, Int64GetDatum(count), false);
    }
    if (total.number < 0) raiseMissingRow(state_.relations_.state);
    if (output_ != nullptr && known.number > 0) output_->add(known.row, -1);
    if (output_ != nullptr && total.number > 0) output_->add(total.row, 1);
    return total;
  }

  int compare(Row left, Row right) {
    if (const int order = state_.order_.compare(left, right).first) return order;
    const std::int64_t difference = state_.tieOf({left, 0}) - state_.tieOf({right, 0});
    return difference < 0 ? -1 : static_cast<int>(difference > 0);
  }

  bool reaches(Row row) { return old_.size() > 0 && compare(row, old_.last().row) <= 0; }

  // New rows that have no stored one between them share a run. A search from each would pass all that has
  // been written for those before it, so at the second the next run is found.
  void moveTo(Row row) {
    putRest();
    const Entry place = state_.placeOf({row, 0});
    if (searches_ > 1 && (!next_run_ || state_.precedes(place, *next_run_))) return;
    state_.findRunAt(row, place.number, [&](Row stored, RowId id) {
      if (found_ == id) return;
      finish();
      found_ = id;
      if (!state_.hasRest(stored) && compare(stored, row) != 0) return;
      state_.readRun(stored, old_);
      if (!reaches(row)) return old_.clear();
      replaced_ = id;
      if (splits_) most_bytes_ = old_.bytes() * 2 / 3;
    });
    if (++searches_ > 1) next_run_ = state_.placeOfRunAfter(place);
  }

  void put(const Entry& entry) {
    if (entry.number == 0 || new_.add(entry, new_.size() > 0 ? most_bytes_ : SIZE_MAX)) return;
    if (compare(new_.last().row, entry.row) != 0) store();
    new_.add(entry);
  }

  void putRest() {
    while (next_ < old_.size()) put(old_[next_++]);
    old_.clear();
    next_ = 0;
  }

  void store() {
    if (new_.size() == 0) return;
    RowBuffer stored = state_.storedForm(new_[0]);
    rest_.resize(VARHDRSZ);
    new_.packRest(rest_);
    SET_VARSIZE(rest_.data(), rest_.size());
    stored.set(stored.values.size() - 1, PointerGetDatum(rest_.data()), new_.size() == 1);
    replaced_ ? state_.table_.update(*replaced_, stored.row()) : insert_(stored.row());
    replaced_.reset();
    new_.clear();
  }

  OrderedState& state_;
  Table::Insert insert_;
  delta::Change* output_;
  bool splits_;
  bool is_first_load_;
  std::int64_t hash_ = 0;
  std::optional<RowId> found_;     // the run before the latest row
  std::optional<RowId> replaced_;  // the same, while it has yet to be written anew
  int searches_ = 0;               // that have ended there
  delta::HeldEntry next_run_;
  Run old_;
  std::size_t next_ = 0;  // in that
  Run new_;
  std::size_t most_bytes_ = kMostRunBytes;
  std::string rest_;
  RowBuffer sum_{state_.layout_.format->width()};
};

// A small change splits the runs that it touches, so that a place which changes often costs no more WAL than
// a single row does.
void OrderedState::mergeIntoRuns(delta::Producer rows_in_order, Table::Insert insert, bool is_small,
                                 delta::Change* output) {
  RunMerger merger(*this, insert, is_small, output);
  rows_in_order([&](Row row, Weight weight) { merger.add(row, weight); });
  merger.finish();
}

bool OrderedState::hasRest(Row stored) const { return !stored.nulls[layout_.stored.size() + 2]; }

void OrderedState::readRun(Row stored, Run& into) const {
  into.add(entryOf(stored));
  if (hasRest(stored)) into.unpackRest(bytesOf(stored.values[layout_.stored.size() + 2]));
}

bool OrderedState::visitRun(Row stored, bool backward, Visitor visit) const {
  if (!hasRest(stored)) return visit(entryOf(stored));
  Run run(*layout_.format);
  readRun(stored, run);
  for (std::size_t i = 0; i < run.size(); ++i) {
    if (!visit(run[backward ? run.size() - 1 - i : i])) return false;
  }
  return true;
}

// The last that does not begin after that place.
void OrderedState::findRunAt(Row row, std::int64_t tie, FunctionRef<void(Row, RowId)> visit) {
  scanIndexed(row, tie == kFirst || tie == kLast ? tie : tie + 1, true, [&](Row stored, RowId id) {
    if (isBound(entryOf(stored))) return true;  // another group's
    visit(stored, id);
    return false;
  });
}

delta::HeldEntry OrderedState::placeOfRunAfter(const Entry& place) {
  delta::HeldEntry next;
  scanIndexed(place.row, place.number, false, [&](Row stored, RowId /*id*/) {
    if (!isBound(entryOf(stored))) next = hold(placeOf(entryOf(stored)));
    return !next;
  });
  return next;
}

bool OrderedState::scanRuns(Row row, std::optional<std::int64_t> number, bool backward, Visitor visit) {
  bool go_on = true;
  bool is_beyond = !number;
  const auto lies_beyond = [&](const Entry& entry) {
    if (const int order = order_.compare(entry.row, row).first) return (order < 0) == backward;
    return backward ? tieOf(entry) < *number : tieOf(entry) > *number;
  };
  const auto visit_run = [&](Row stored, RowId /*id*/) {
    return go_on = isBound(entryOf(stored)) || visitRun(stored, backward, [&](const Entry& entry) {
                     is_beyond = is_beyond || lies_beyond(entry);
                     return !is_beyond || !order_.sameGroup(entry.row, row) || visit(entry);
                   });
  };
  if (number && !backward) findRunAt(row, *number, [&](Row stored, RowId id) { visit_run(stored, id); });
  return go_on && scanIndexed(row, number, backward, visit_run);
}

}  // namespace kept::store
