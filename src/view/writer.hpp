// The one way in which a view's rows change: by its rules, by a difference that was found elsewhere, or by a
// recompute. Then `publish` tells the consumers.
//
// It runs as the view's owner, with the view and all that it reads locked, and moves the rows and states to
// what the active snapshot sees. It notes its work in `progress`, which the caller saves.
#pragma once

#include "catalog/tables/progress.hpp"
#include "engine/engine.hpp"
#include "store/table.hpp"
#include "view/consumer.hpp"

namespace kept::view {

enum class Rows { Absent, Present };

class Writer {
 public:
  Writer(engine::Program& program, catalog::Progress progress, store::WalVisibility visibility)
      : progress(std::move(progress)), program_(program), visibility_(visibility) {}

  // Says what the rows will be of, and ends any error.
  void setVersion(VersionPtr version, Lsn lsn, Timestamp refreshed);

  // Runs the rules. `before_writing` sees a change that is not empty.
  void advance(
      engine::Engine& engine, FunctionRef<void(RowBag&)> before_writing = [](RowBag& /*rows*/) {});
  void apply(std::shared_ptr<RowBag> change, Cause cause);
  // The one repair path: computes the query, writes only the difference, and rebuilds the states.
  void recompute(Cause cause, Timestamp now, Rows rows = Rows::Present);

  // Answers whether a consumer wrote what the feed carries.
  bool publish();

  [[nodiscard]] RowBag* change() const { return change_.get(); }  // null for none, and after a first fill
  [[nodiscard]] bool wrote() const { return wrote_; }             // rows or states
  void dropChange() { change_.reset(); }                          // which must not outlast the transaction

  catalog::Progress progress;

 private:
  void write(std::shared_ptr<RowBag> change);
  void noteChange(std::shared_ptr<RowBag> change);
  void countRecompute(Cause cause);

  engine::Program& program_;
  store::WalVisibility visibility_;
  Cause cause_ = Cause::Batch;
  std::shared_ptr<RowBag> change_;
  bool from_empty_ = false;
  bool wrote_ = false;
};

// Fills the program's states, which must exist, and has `take` read the query's rows. That is first tried in
// a subtransaction, and after an error there it must start over.
void compute(engine::Program& program, catalog::Progress& progress, Timestamp now,
             FunctionRef<void(delta::Producer)> take);

// A change can pair rows that never coexisted, so only a recompute's error is the view's.
void logFailedBatch(const engine::Program& program, const pg::Error& error);

// Some DDL, such as ATTACH PARTITION, passes the locks of maintenance, and plans may have seen it.
void requireSameDefinition(const engine::Program& program);

// Says that the rows, and unless `stateless` the states, are now this program's.
void noteProgram(const engine::Program& program, bool stateless, catalog::Progress& progress);

// Whether the stored states are those that the program's rules expect.
bool canAdvance(engine::Program& program, const catalog::Progress& progress);

}  // namespace kept::view
