// The two ways in which a view's rows and states move to the version that the active snapshot sees.
// Both run as the view's owner, with the view and all that it reads locked, and note their work in
// `progress`, which the caller saves.
#pragma once

#include "maintain/engine.hpp"
#include "maintain/progress.hpp"
#include "store/row_bag.hpp"

namespace kept::maintain {

struct Update {
  std::shared_ptr<store::RowBag> change{};  // of the view's rows; null for none, and after a fill
  bool wrote = false;                       // rows or states
};

// By the change rules.
Update advance(Program& program, Progress& progress, SourceChanges& changes, Clock clock,
               store::Audience audience);

enum class Rows { Absent, Present };

// The one repair path: computes the query, writes only the difference, and rebuilds the states.
Update recompute(Program& program, Progress& progress, Timestamp now, store::Audience audience, Rows rows);

// Whether the stored states are those that the program's rules expect.
bool canAdvance(Program& program, const Progress& progress);

}  // namespace kept::maintain
