// PostgreSQL records what a view's query names, but not what the bodies in text of its functions do. Those
// that are written out are part of the query, so they are recorded for its rule too. Then such a table cannot
// be dropped, DDL on it finds the view, and a dump makes and fills the view after it.
#pragma once

#include "query/functions/write_out.hpp"

namespace kept::view {

// Changes nothing where the record is right already.
void dependOnBodies(Oid view, const query::BodyUse& named);

// The same after DDL that may have given a name another meaning, with a review of the view's keys. A view
// that is busy is passed over: its next recompute does this. Gives the relations that the bodies name.
std::set<Oid> reviewBodyDependencies(Oid view);

}  // namespace kept::view
