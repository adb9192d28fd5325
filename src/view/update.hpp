// The two ways in which a view's rows and states move to the version that the active snapshot sees.
// Both run as the view's owner, with the view and all that it reads locked, and note their work in
// `progress`, which the caller saves.
#pragma once

#include "catalog/tables/progress.hpp"
#include "engine/engine.hpp"
#include "row/row_bag.hpp"

namespace kept::view {

struct Update {
  std::shared_ptr<RowBag> change{};  // of the view's rows; null for none, and after a fill
  bool wrote = false;                // rows or states
};

// By the change rules.
Update advance(engine::Program& program, catalog::Progress& progress, engine::SourceChanges& changes,
               engine::Clock clock, store::WalVisibility visibility);

// Fills the program's states, which must exist, and has `take` read the query's rows. That is first tried in
// a subtransaction, and after an error there it must start over.
void compute(engine::Program& program, catalog::Progress& progress, Timestamp now,
             FunctionRef<void(delta::Producer)> take);

enum class Rows { Absent, Present };

// The one repair path: computes the query, writes only the difference, and rebuilds the states.
Update recompute(engine::Program& program, catalog::Progress& progress, Timestamp now,
                 store::WalVisibility visibility, Rows rows);

// A change can pair rows that never coexisted, so only a recompute's error is the view's.
void logFailedBatch(const engine::Program& program, const pg::Error& error);

// Some DDL, such as ATTACH PARTITION, passes the locks of maintenance, and plans may have seen it.
void requireSameDefinition(const engine::Program& program);

// Says that the rows, and unless `stateless` the states, are now this program's.
void noteProgram(const engine::Program& program, bool stateless, catalog::Progress& progress);

// Whether the stored states are those that the program's rules expect.
bool canAdvance(engine::Program& program, const catalog::Progress& progress);

}  // namespace kept::view
