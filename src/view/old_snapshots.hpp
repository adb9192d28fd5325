// Refuses the reads under an old snapshot that would show no version of a view.
//
// A refresh writes over the latest rows, of its view and of the view's sinks. If its transaction keeps an
// older snapshot, that shows both the rows which the refresh wrote and the older versions of those which it
// replaced. And a view that is filled from empty has no rows for any snapshot from before that.
#pragma once

#include "catalog/declaration/declaration.hpp"

namespace kept::view {

// Before the view's rows are written over.
void noteOverwrite(Oid view, const catalog::Declaration& declaration);

bool hasOverwritten(Oid relation) noexcept;

// For such a relation. Raises 40001 if the active snapshot would show a mixture.
void refuseMixedRead(Oid relation);

// Raises 40001 if the active snapshot is older than all of the view's rows.
void refuseReadBeforeFill(Oid view);

}  // namespace kept::view
