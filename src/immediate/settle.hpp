// Brings the immediate views up to date with what has been captured.
//
// The rules need the sources to be exactly "the view's version plus the change". While a statement is
// writing, they are not: it has rows whose triggers are yet to fire, and a cascade, a writing CTE or
// another trigger may be halfway through a second table. So all waits for the outermost one to end.
#pragma once

#include "catalog/tables/progress.hpp"
#include "row/row_bag.hpp"

namespace kept::immediate {

// Does nothing while a statement is writing.
void settle();

// For one who may write over any of the view's rows. Raises 40001 if this transaction's snapshot is too old.
void requireCurrentSnapshot(Oid view, const catalog::Progress& latest);

// Whether a recompute that fails also fails the statement, or else puts the view in error.
enum class OnFailure { FailStatement, MarkView };

// Has the next `settle` recompute the view.
void recomputeLater(Oid view, OnFailure on_failure = OnFailure::FailStatement);

}  // namespace kept::immediate
