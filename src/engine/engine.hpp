// Runs a program's change rules on PostgreSQL, for one batch, under the active snapshot.
#pragma once

#include <utility>

#include "engine/program.hpp"
#include "store/ordered/ordered_state.hpp"

namespace kept::engine {

// How the sources changed: as the feed says, or as triggers saw.
class SourceChanges {
 public:
  virtual ~SourceChanges() = default;
  virtual bool changed(const Source& source) = 0;
  virtual void read(const Source& source, const std::vector<int>& attributes, delta::Sink sink) = 0;
};

struct Clock {
  Timestamp now = 0;
  Timestamp before = 0;
};

class Engine : public delta::Engine {
 public:
  Engine(Program& program, SourceChanges* changes, Clock clock)
      : program_(program), changes_(changes), clock_(clock) {}

  delta::ChangePtr newChange(const algebra::Columns& columns) override;
  delta::State& state(int number) override;
  store::OrderedState& orderedState(int number) override;
  void run(const delta::Step& step, const delta::Changes& arguments, delta::PlanBuilder build,
           delta::Sink sink) override;
  void seldom(FunctionRef<void()> work) override;
  double estimateRows(delta::PlanBuilder build) override;
  bool sourceChanged(const algebra::Scan& scan) override;
  void readSourceChange(const algebra::Scan& scan, delta::Sink sink) override;
  bool clockMoved() override { return program_.schedule().movesBetween(clock_.before, clock_.now); }
  void noteRecompute() override { recomputed_ = true; }

  [[nodiscard]] bool recomputed() const { return recomputed_; }
  [[nodiscard]] Timestamp now() const { return clock_.now; }
  // After the rules have run. Answers whether they opened any.
  bool closeStates() {
    return std::exchange(states_, {}).size() + std::exchange(ordered_states_, {}).size() > 0;
  }

 private:
  Program& program_;
  SourceChanges* changes_;
  Clock clock_;
  std::map<int, std::unique_ptr<store::OperatorState>> states_;
  std::map<int, std::unique_ptr<store::OrderedState>> ordered_states_;
  bool recomputed_ = false;
};

}  // namespace kept::engine
