// What change rules ask of the database. PostgreSQL supplies it, in engine/.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <memory>
#include <optional>

#include "algebra/function_ref.hpp"
#include "algebra/plan.hpp"

namespace kept::delta {

// A row's values by position. They are opaque here, and valid only during the call that passes them.
struct Row {
  const std::uintptr_t* values;
  const bool* nulls;
};

using Weight = std::int64_t;
using Sink = FunctionRef<void(Row, Weight)>;
using Producer = FunctionRef<void(Sink)>;

// A bag of rows with signed weights. Identical rows are merged, and vanish at weight zero.
// It is first added to, and then read.
class Change {
 public:
  virtual ~Change() = default;
  virtual void add(Row row, Weight weight) = 0;
  virtual void forEach(Sink sink) = 0;
  virtual std::size_t size() = 0;

  void operator()(Row row, Weight weight) { add(row, weight); }
};
using ChangePtr = std::shared_ptr<Change>;  // null stands for no change
using Changes = std::vector<ChangePtr>;

// Gives the values that a call takes from one group, in order, with their counts, for as long as `visit`
// answers true. It goes forward from those equal to `from`, or backward from those below it (for a maximum,
// from those equal), or with no `from` from the end. Answers false if it cannot.
using ValueVisitor = FunctionRef<bool(std::uintptr_t value, Weight)>;
using GroupValues = FunctionRef<bool(std::size_t call, Row key, std::optional<std::uintptr_t> from,
                                     bool backward, ValueVisitor visit)>;

// The stored output of one operator. `keys` holds values of the operator's groupKeys.
class State {
 public:
  virtual ~State() = default;
  virtual void apply(Change& change) = 0;
  virtual void readGroups(Change& keys, Sink sink) = 0;
  virtual void eraseGroups(Change& keys, Sink erased) = 0;
  // Makes the produced rows the whole content, and gives `difference` what changed, if there is one.
  virtual void replace(Producer rows, Change* difference) = 0;
  virtual void clear() = 0;
  // Folds rows of the input into running totals; no row may be removed before it was added.
  // `output` gets the change of the results, and `stale` the keys of groups to be read again.
  virtual void accumulate(Producer rows, GroupValues values, Change* output, Change* stale) = 0;
};

// In an Ordered state a row's number is its count. In a window's it tells the row from its ties, from 1.
struct Entry {
  Row row;
  std::int64_t number;
};
using HeldEntry = std::shared_ptr<const Entry>;  // owns its values

// A state whose groups are stored in order. Each row that is passed has all of the state's columns.
class OrderedState {
 public:
  // The numbers that come before, and after, all of a row's ties. A scan of counted rows starts at no other.
  static constexpr std::int64_t kFirst = INT64_MIN;
  static constexpr std::int64_t kLast = INT64_MAX;
  enum class Agreement { None, Group, Peers, Ties };  // ties agree on a subquery's order too
  using Visitor = FunctionRef<bool(const Entry&)>;

  virtual ~OrderedState() = default;
  // Visits the entries of the row's group that lie beyond it, or with no number all of them, for as long as
  // `visit` answers true. Answers whether it came to the group's end.
  virtual bool scan(Row row, std::optional<std::int64_t> number, bool backward, Visitor visit) = 0;
  virtual Agreement agreement(Row left, Row right) = 0;
  virtual bool precedes(const Entry& left, const Entry& right) = 0;  // in one group of a window
  virtual double distance(Row left, Row right) = 0;                  // as in algebra::Reach
  virtual bool same(Row left, Row right, const std::vector<std::size_t>& columns) = 0;  // by their images
  virtual HeldEntry hold(const Entry& entry) = 0;

  virtual std::int64_t groupHashOf(Row row) = 0;
  // Gives a row of each group, and perhaps several.
  virtual void sampleGroups(Sink sink) = 0;
  // Gives a change's rows group by group, in an order in which they are quick to look up.
  virtual void forEachByGroup(Change& change, Sink sink) = 0;

  // The entry at which such a scan has seen that many rows, or if `dense` sets of ties. Null if it ends
  // first.
  HeldEntry nth(Row row, std::optional<std::int64_t> number, bool backward, std::int64_t count, bool dense) {
    HeldEntry last;
    const auto visit = [&](const Entry& entry) {
      count -= dense ? 1 : entry.number;
      if (count > 0 && !dense) return true;
      last = hold(entry);
      return false;
    };
    for (HeldEntry from; !scan(row, number, backward, visit); row = (from = last)->row) {
      if (count <= 0) return last;
      number = backward ? kFirst : kLast;
    }
    return nullptr;
  }

  // If only the ends of a group are read, no more than `spare` rows beyond those need be stored.
  virtual void replace(Producer entries, std::size_t spare) = 0;
  // Changes the counts. `depleted` gets the keys of the groups that then have too few rows stored.
  virtual void apply(Change& change, Sink depleted) = 0;
  virtual void refill(Change& keys, Producer all_their_rows, std::size_t spare) = 0;

  // For Counts. Each row is a group as one row of the input would make it. `output` gets how the groups
  // change.
  virtual void addToGroups(Producer rows, Change* output) = 0;
  virtual void clear() = 0;

  // For a window, whose writes are not seen before `flush`.
  virtual HeldEntry find(Row row) = 0;  // by the input's columns
  virtual void insert(const Entry& entry) = 0;
  virtual void update(const Entry& entry) = 0;  // the one in that place
  virtual void erase(const Entry& entry) = 0;
  virtual void flush() = 0;
};

// Names one of a rule's queries, so that its plan can be used again. One with no node is run once.
struct Step {
  const algebra::Plan* node = nullptr;
  boost::container::small_vector<std::uint64_t, 4> variant{};
};
using PlanBuilder = FunctionRef<algebra::PlanPtr()>;

class Engine {
 public:
  virtual ~Engine() = default;
  virtual ChangePtr newChange(const algebra::Columns& columns) = 0;
  virtual State& state(int number) = 0;
  virtual OrderedState& orderedState(int number) = 0;
  // Keeps other writers off these groups of a state. A rule says so before it reads anything of them.
  virtual void claim(int /*state*/, Producer /*keys*/) {}

  // Runs a query whose last column is each row's weight, on the sources as they are after the batch.
  virtual void run(const Step& step, const Changes& arguments, PlanBuilder build, Sink sink) = 0;
  // For work that is long, but done once for very many changes: it is no reason to recompute the view.
  virtual void seldom(FunctionRef<void()> work) { work(); }
  virtual double estimateRows(PlanBuilder build) = 0;

  virtual bool sourceChanged(const algebra::Scan& scan) = 0;
  virtual void readSourceChange(const algebra::Scan& scan, Sink sink) = 0;
  virtual bool clockMoved() = 0;
  virtual void noteRecompute() = 0;
};

}  // namespace kept::delta
