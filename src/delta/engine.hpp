// What change rules ask of the database. PostgreSQL supplies it, in engine/.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <memory>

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
  virtual void accumulate(Producer rows, Change* output, Change* stale) = 0;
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

  // Runs a query whose last column is each row's weight, on the sources as they are after the batch.
  virtual void run(const Step& step, const Changes& arguments, PlanBuilder build, Sink sink) = 0;
  virtual double estimateRows(PlanBuilder build) = 0;

  virtual bool sourceChanged(const algebra::Scan& scan) = 0;
  virtual void readSourceChange(const algebra::Scan& scan, Sink sink) = 0;
  virtual bool clockMoved() = 0;
  virtual void noteRecompute() = 0;
};

}  // namespace kept::delta
