// An interval's months and days have a length that depends on the time that they are added to. The rest has
// not.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

// Of the interval that the function adds to a time. Zero for any other function.
int signOfInterval(Oid function);
// Whether it is such a rest, as Expressions::withDaysApart makes it.
bool lacksDays(const Node* interval);

}  // namespace kept::query
