// A SQL function whose body is one query is put in the place of its call, whatever its volatility mark, so
// that the tables and the time that it reads are the query's own. A call stays where its meaning would not
// last: in a recursion, under a SET clause that matters, or where no subquery can stand.
#pragma once

#include <optional>
#include <set>

#include "pg/error.hpp"

namespace kept::query {

// What a query uses by way of bodies, which the catalog does not record. Calls that have stayed count too.
struct BodyUse {
  std::set<Oid> relations{};
  std::set<Oid> functions{};  // that are written out, or lead to those relations
  // Only the inspection of the calls that stay finds these: the plain views that they read, and kept.tick if
  // they read the time.
  std::set<Oid> called_views{};
  Timestamp tick = 0;
};

struct WrittenOut {
  Query* query = nullptr;
  // The functions that have gone, each with the role that calls it. That is InvalidOid for the query's user.
  std::set<std::pair<Oid, Oid>> calls{};
  BodyUse named{};
  std::set<Oid>
      found_by_extension{};  // the functions whose names were found only in their extension's schema
  std::optional<pg::Report> failure{};  // of a body that cannot be analyzed, and that nobody vouches for
};

bool hasSqlCall(const void* tree);

// Takes an analyzed query, and expands its plain views too. Names are looked up with a safe search_path, as
// `owner` if there is one. Locks what it reads, and checks no right but those to schemas.
WrittenOut writeOut(const Query* analyzed, Oid owner = 0);

}  // namespace kept::query
