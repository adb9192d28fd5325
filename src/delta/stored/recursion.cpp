// WITH RECURSIVE. Each row is stored with its depth. The derivations D(R), which are the first term at depth
// 0 and one step from each row of R, are an ordinary circuit over R. For UNION ALL, R = D(R). For UNION, R
// has each distinct row of D(R) at its least depth.
//
// A row of depth k is derived from rows of depth k − 1 alone. So depths are settled in ascending order, and
// each one's change is passed through D for the next. Passing on all changes at once would be wrong: rows on
// a cycle that has lost its way in would go on deriving each other.
#include <map>

#include "delta/batch.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

// A cycle can make UNION ALL endless. Past either of these, PostgreSQL first runs the CTE to its end, since
// that fills only temporary files, and no WAL.
constexpr std::int64_t kMostUnprovedSteps = 10'000;
constexpr std::size_t kMostUnprovedRows = 1'000'000;

class Fixpoint {
 public:
  Fixpoint(const Plan& plan, Batch& batch, Change* output)
      : plan_(plan), op_(*plan.as<Recursion>()), table_(*plan.inputs[1]), batch_(batch), output_(output) {}

  // For UNION only the row matters, and a gain must not cancel a loss.
  void operator()(Row row, Weight weight) {
    ChangePtr& level = pending_[depthOf(row)];
    if (!level) level = batch_.engine.newChange(table_.columns);
    level->add(row, op_.all ? weight : 1);
  }

  void run() {
    bool ends = false;
    std::size_t rows = 0;
    for (std::int64_t steps = 0; !pending_.empty(); ++steps) {
      const auto level = pending_.extract(pending_.begin());
      const ChangePtr change = settle(level.key(), level.mapped());
      if (change->size() == 0) continue;
      if (output_ != nullptr) change->forEach(*output_);
      if (const ChangePtr derived = Batch(batch_, table_, change).changeOf(*plan_.input()))
        derived->forEach(*this);

      rows += change->size();
      if ((steps > kMostUnprovedSteps || rows > kMostUnprovedRows) && !std::exchange(ends, true))
        batch_.readAll(makePlan(Opaque{op_.query}, {}, {}), [](Row /*row*/, Weight /*weight*/) {});
    }
  }

 private:
  [[nodiscard]] std::int64_t depthOf(Row row) const {
    return static_cast<std::int64_t>(row.values[table_.columns.size() - 1]);
  }

  // Writes the change of R at one depth, and returns it.
  ChangePtr settle(std::int64_t depth, const ChangePtr& rows) {
    if (op_.all) {
      batch_.stateOf(table_).apply(*rows);
      return rows;
    }
    const ChangePtr least = batch_.engine.newChange(table_.columns);
    OrderedState& derivations = batch_.orderOf(*plan_.input());
    derivations.forEachNearby(*rows, [&](Row row, Weight /*weight*/) {
      derivations.scan(row, std::nullopt, false, [&](const Entry& first) {
        depthOf(first.row) <= depth ? least->add(first.row, 1) : (*this)(first.row, 1);
        return false;
      });
    });
    const Columns key = columnsOf(groupKeys(table_));
    const ChangePtr keys = batch_.engine.newChange(key);
    Batch::copy(*rows, table_.columns, key, Weigh::One, *keys);
    return batch_.replaceGroups(table_, *keys, [&](Sink sink) {
      Batch::copy(*least, table_.columns, table_.columns, Weigh::One, sink);
    });
  }

  const Plan& plan_;
  const Recursion& op_;
  const Plan& table_;
  Batch& batch_;
  Change* output_;
  std::map<std::int64_t, ChangePtr> pending_;  // by depth
};

class RecursionOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& batch) override {
    const ChangePtr derived = batch.changeOf(*plan.input());
    if (!derived) return nullptr;
    const ChangePtr output = batch.engine.newChange(plan.columns);
    Fixpoint fixpoint(plan, batch, output.get());
    derived->forEach(fixpoint);
    fixpoint.run();
    return output;
  }

  // The states below have just been rebuilt for an empty R.
  void rebuild(Batch& batch) override {
    Fixpoint fixpoint(plan, batch, nullptr);
    batch.readAll(batch.current(plan.input()), fixpoint);
    fixpoint.run();
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Recursion", "reads the rows that are derived from a changed one, a depth at a time"};
  }
};

// Its Recursion writes it, and supplies its change.
class WorkTableOperator final : public Operator {
 public:
  using Operator::Operator;

  ChangePtr change(Batch& /*batch*/) override { return nullptr; }
  void rebuild(Batch& batch) override { batch.stateOf(plan).clear(); }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Rows found so far", "follow the recursion", "each row with its depth"};
  }
};

const Registration<RecursionOperator, Recursion> kRecursionOperator;
const Registration<WorkTableOperator, WorkTable> kWorkTableOperator;

}  // namespace
}  // namespace kept::delta
