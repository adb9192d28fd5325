// Sinks keep a table equal to a view. This is all that the rest of the extension calls.
#pragma once

#include "catalog/declaration/declaration.hpp"
#include "sinks/widening.hpp"

namespace kept::sinks {

void addConsumer();
void addNotifier();

// A database that was restored without data must not empty the targets, which may be another's, nor write
// the rows that a later load brings. So its sinks write nothing until kept.repair_sink, or a REFRESH
// that finds the view's tables loaded.
void releaseIfLoaded(Oid view);

// Gives a sink the view's further columns, as far as its target has them too.
void takeNewColumns(Oid view, catalog::DeclaredSink& sink);
// After a replacement that has done so, and has passed its change on.
void columnsTaken(Oid view, const catalog::Declaration& before, const Widening& widening);

// After a label was written under ExclusiveLock: brings the sinks that are new or changed up to date.
void declarationChanged(Oid view, const catalog::Declaration& before);

// A statement may change this table's rows. A sink that writes to it or to an ancestor, and that the change
// `concerns`, will compare its whole target after the commit.
void compareAgain(Oid table, FunctionRef<bool(const catalog::DeclaredSink&)> concerns);

// After a table has gained columns: its sinks take those that their views have, and compare it again.
void takeAddedColumns(Oid table);

// While a relation is being dropped: ends the sinks from it, and those into it.
void forgetDropped(Oid relation);

}  // namespace kept::sinks
