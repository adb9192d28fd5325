// A view that is in error raises that error to its readers, and so do the kept views built on it.
#pragma once

#include <optional>

#include "pg/error.hpp"
#include "pg/scoped.hpp"

namespace kept::view {

struct Failure {
  Oid view;  // the one whose query failed
  pg::Report error;
};

// Lets a scope read a view whose rows it has just made right, before the ledger says so.
[[nodiscard]] pg::Scoped<Oid> asMended(Oid view);

std::optional<Failure> failureOf(Oid view);

// The error, without what it says of the data unless the current user owns the view that failed.
pg::Report reportFor(const Failure& failure, Oid view);

}  // namespace kept::view
