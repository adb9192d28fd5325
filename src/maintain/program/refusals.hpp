// What no change feed describes, and so cannot be kept.
#pragma once

#include <string>

#include "pg/fwd.hpp"

namespace kept::maintain {

// Takes a query whose plain views are expanded, and runs as the view's owner.
void refuseUnkeepable(const Query* expanded, const std::string& view_name);

// The words that go before the name of a relation whose changes are not logged; null for any other.
const char* kindWithNoFeed(Oid relation);

[[noreturn]] void refuse(const std::string& view_name, const std::string& construct, const std::string& why);

// Raises unless the current user may read all that the query reads, and call all that it calls.
void checkRights(const Query* expanded);

}  // namespace kept::maintain
