// The queries that read rows by a path which the planner does not know of.
#pragma once

#include "algebra/build.hpp"

namespace kept::algebra {

// The planner does not merge these rows with the query around them, so it looks them up for each outer row.
PlanPtr fenced(PlanPtr rows, Exprs conditions);

// Null if there is none.
const Search* findSearch(const Searches& searches, Expr own, Search::Kind kind, const Scalars& scalars);

// At least those rows of an Indexed that the searches find, which the path must serve.
PlanPtr probe(const Plan& indexed, const Indexed::Path& path, const Searches& searches, Scalars& scalars);

// For a query that only filters and projects a state: what reads that, and the query with a Seek in its
// place.
const Plan& stateBelow(const Plan& query);
PlanPtr withSeek(const PlanPtr& query, const Seek& op);

// The number of the state that such a path reads, unless it is by a bucket.
int stateOf(const Plan& indexed, const Indexed::Path& path);

}  // namespace kept::algebra
