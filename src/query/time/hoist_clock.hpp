// A subquery may compute a value from the time, such as a bound or an age, for the query around it to
// compare. No rule could keep that value, but one can keep the comparison once the two are together.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

// An equivalent query, in which such values are computed where they are used. It takes one whose
// clock is already a parameter.
Query* withClockHoisted(const Query* query);

}  // namespace kept::query
