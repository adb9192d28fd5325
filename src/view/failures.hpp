// A view that is in error raises that error to its readers, and so do the kept views built on it. With
// kept.on_error = 'keep' they only warn.
#pragma once

#include "catalog/tables/progress.hpp"
#include "pg/scoped.hpp"

namespace kept::view {

struct Failure {
  Oid view;  // the one whose query failed
  pg::Report error;
};

// Lets a scope read a view whose rows it has just made right, before the system table says so.
[[nodiscard]] pg::Scoped<Oid> asMended(Oid view);

// Puts the view in error, with the source row that is to blame, and announces that.
void saveFailure(Oid view, catalog::Progress& progress, const pg::Report& error);

std::optional<Failure> failureOf(Oid view);
// Or else the error that the view had when it was paused, or that of its scheduled refresh.
std::optional<Failure> lastFailureOf(Oid view);

// Raises the view's error if it, or a kept view that it reads, is in that state.
void raiseIfFailed(Oid view);
// The same, but as kept.on_error says. No view is maintained from rows that are only the last good ones.
void tellReaderIfFailed(Oid view);
// Turns both off in this process: a worker decides for itself which views it may read.
void readFailedViews();

// As in: public.orders (id)=(7). Empty if no row is known, or the current user may not read its table.
std::string errorRowOf(const Failure& failure);

// Runs work that includes the view's query. If that fails as it last did, the error names the row.
void namingErrorRow(Oid view, FunctionRef<void()> work);

// The error, without what it says of the data unless the current user owns the view that failed.
pg::Report reportFor(const Failure& failure, Oid view);

// Runs the view's query, or work that includes it. Only the view's owner gets the text of its error.
void hidingDataOf(Oid view, FunctionRef<void()> work);

}  // namespace kept::view
