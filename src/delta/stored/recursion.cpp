// WITH RECURSIVE. Each row is stored with its depth. The derivations D(R), which are the first term at depth
// 0 and one step from each row of R, are an ordinary circuit over R. For UNION ALL, R = D(R). For UNION, R
// has each distinct row of D(R) at its least depth.
//
// A row of depth k is derived from rows of depth k − 1 alone. So depths are settled in ascending order, and
// each one's change is passed through D for the next. Passing on all changes at once would be wrong: rows on
// a cycle that has lost its way in would go on deriving each other.
#include <map>

#include "delta/ordered/ordered.hpp"

namespace kept::delta {
namespace {

using namespace algebra;  // NOLINT(google-build-using-namespace)

// A cycle can make UNION ALL endless. Past either of these, PostgreSQL first runs the CTE to its end, since
// that fills only temporary files, and no WAL.
constexpr std::int64_t kMostUnprovedSteps = 10'000;
constexpr std::size_t kMostUnprovedRows = 1'000'000;

// A Bloom filter.
class HashFilter {
 public:
  // Answers whether the hash is surely new.
  bool add(std::int64_t hash) {
    constexpr unsigned kPlaceBits = 24;
    bits_.resize(std::size_t{1} << kPlaceBits);
    bool is_new = false;
    for (const std::uint64_t odd : {0x9E3779B97F4A7C15ULL, 0xC2B2AE3D27D4EB4FULL, 0x165667B19E3779F9ULL}) {
      auto bit = bits_[static_cast<std::uint64_t>(hash) * odd >> (64 - kPlaceBits)];
      is_new = is_new || !bit;
      bit = true;
    }
    return is_new;
  }

 private:
  std::vector<bool> bits_;
};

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
    descend(*plan_.input(), *this,
            [&](std::int64_t depth, const ChangePtr& rows) { return settle(depth, rows); });
  }

  // For empty states, and a step that reads none of R. The rows that are surely new are followed without a
  // lookup, and stored at once. Any others that turn out to be new are left for `run`.
  void fill() {
    const Plan& step = op_.all ? *plan_.input() : *plan_.input()->input();
    const ChangePtr doubtful = batch_.engine.newChange(keyColumns());
    const auto explore = [&](Sink found, Sink derived) {
      Fixpoint ahead(plan_, batch_, nullptr);
      HashFilter seen;
      const auto follow = [&](Row row, Weight weight) {
        derived(row, weight);
        ahead(row, weight);
      };
      batch_.readAll(batch_.circuit.current(step), follow);
      ahead.descend(step, follow, [&](std::int64_t /*depth*/, const ChangePtr& rows) {
        const ChangePtr fresh = op_.all ? rows : surelyNew(*rows, seen, *doubtful);
        fresh->forEach(found);
        return fresh;
      });
    };
    const auto rows = [&](Sink found) {
      op_.all ? explore(found, [](Row /*row*/, Weight /*weight*/) {})
              : rebuildOrder(
                    *plan_.input(), [&](Sink derived) { explore(found, derived); }, batch_);
    };
    batch_.stateOf(table_).replace(rows, nullptr);
    if (doubtful->size() > 0) takeMissing(*doubtful);
  }

 private:
  // Takes the depths in ascending order. `settle` gives each one's change of R, which goes through the step.
  void descend(const Plan& step, Sink derived,
               FunctionRef<ChangePtr(std::int64_t, const ChangePtr&)> settle) {
    bool ends = false;
    std::size_t rows = 0;
    for (std::int64_t steps = 0; !pending_.empty(); ++steps) {
      const auto level = pending_.extract(pending_.begin());
      const ChangePtr change = settle(level.key(), level.mapped());
      if (change->size() == 0) continue;
      if (output_ != nullptr) change->forEach(*output_);
      if (const ChangePtr next = Batch(batch_, table_, change).changeOf(step)) next->forEach(derived);

      rows += change->size();
      if ((steps > kMostUnprovedSteps || rows > kMostUnprovedRows) && !std::exchange(ends, true))
        batch_.readAll(makePlan(Opaque{op_.query}, {}, {}), [](Row /*row*/, Weight /*weight*/) {});
    }
  }

  [[nodiscard]] Columns keyColumns() const { return columnsOf(groupKeys(table_)); }

  ChangePtr surelyNew(Change& rows, HashFilter& seen, Sink other_keys) {
    const ChangePtr fresh = batch_.engine.newChange(table_.columns);
    OrderedState& derivations = batch_.orderOf(*plan_.input());
    const auto others = [&](Sink sink) {
      rows.forEach([&](Row row, Weight /*weight*/) {
        seen.add(derivations.groupHashOf(row)) ? fresh->add(row, 1) : sink(row, 1);
      });
    };
    Batch::copy(others, table_.columns, keyColumns(), Weigh::One, other_keys);
    return fresh;
  }

  // Those of the keys that R lacks. At depth 0, `settle` finds the true depth of each.
  void takeMissing(Change& keys) {
    const Columns key = keyColumns();
    const ChangePtr missing = batch_.engine.newChange(key);
    Batch::copy(keys, key, key, Weigh::One, *missing);
    Batch::copy([&](Sink sink) { batch_.stateOf(table_).readGroups(keys, sink); }, table_.columns, key,
                Weigh::Negated, *missing);
    Batch::pad(*missing, key, table_.columns, [&](Row row, Weight weight) {
      if (weight > 0) (*this)(row, 1);
    });
  }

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
    derivations.forEachByGroup(*rows, [&](Row row, Weight /*weight*/) {
      derivations.scan(row, std::nullopt, false, [&](const Entry& first) {
        depthOf(first.row) <= depth ? least->add(first.row, 1) : (*this)(first.row, 1);
        return false;
      });
    });
    const Columns key = keyColumns();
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
    if (stepReadsRows(batch.circuit)) {
      const auto first_rows = [&](Sink sink) { batch.readAll(batch.current(plan.input()), sink); };
      if (!plan.as<Recursion>()->all) rebuildOrder(*plan.input(), first_rows, batch);
      first_rows(fixpoint);
    } else {
      fixpoint.fill();
    }
    fixpoint.run();
  }

  [[nodiscard]] Description describe(const Wording& /*words*/) const override {
    return {"Recursion", "reads the rows that are derived from a changed one, a depth at a time"};
  }

 private:
  // A rule does if it has a state, or joins R with something that is made of R too.
  [[nodiscard]] bool stepReadsRows(const Circuit& circuit) const {
    const Plan& table = *plan.inputs[1];
    const auto follows = [&](const PlanPtr& node) { return circuit.follows(*node, table); };
    return std::ranges::any_of(nodesOf(plan.input()), [&](const Plan* node) {
      if (node == &table || !circuit.follows(*node, table)) return false;
      const auto* join = node->as<Join>();
      if (join == nullptr)
        return isStateful(*node) && (node != plan.input().get() || plan.as<Recursion>()->all);
      return std::ranges::count_if(node->inputs, follows) > 1 ||
             (join->kind != Join::Kind::Inner && !follows(node->input()));
    });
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
