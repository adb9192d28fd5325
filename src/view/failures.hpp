// A view that is in error raises that error to its readers, and so do the kept views built on it.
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

// Puts the view in error, and announces that.
void saveFailure(Oid view, catalog::Progress& progress, const pg::Report& error);

std::optional<Failure> failureOf(Oid view);

// Raises the view's error if it, or a kept view that it reads, is in that state.
void raiseIfFailed(Oid view);
// Turns that off in this process: a worker decides for itself which views it may read.
void readFailedViews();

// The error, without what it says of the data unless the current user owns the view that failed.
pg::Report reportFor(const Failure& failure, Oid view);

}  // namespace kept::view
