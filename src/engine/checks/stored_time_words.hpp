// A row can hold the text 'now' or 'today' too, and a cast then gives a value that moves with no write.
// Only the rows can show that, so the text passes through kept.check_times on its way to the cast.
#pragma once

#include <set>

#include "pg/fwd.hpp"

namespace kept::engine {

// In place. `parsers` are the users' functions that may read a string argument as a date or a time.
void checkStoredTimeWords(Query* expanded, const std::set<Oid>& parsers);

}  // namespace kept::engine
