// What no change feed describes, and so cannot be kept.
#pragma once

#include <map>
#include <set>
#include <string>

#include "pg/error.hpp"

namespace kept::engine {

// What the users' functions in a query do.
struct FunctionUse {
  std::map<Oid, std::string> tables{};  // that they read, each with such a function's name
  std::set<Oid> time_parsers{};         // those that may read a string as a date or a time
};

// Takes a query whose plain views are expanded, and runs as the view's owner.
FunctionUse refuseUnkeepable(const Query* expanded, const std::string& view_name);

// The words that go before the name of a relation whose changes are not logged; null for any other.
const char* kindWithNoFeed(Oid relation);

pg::Report refusalOf(const std::string& view_name, const std::string& construct, const std::string& why);
[[noreturn]] void refuse(const std::string& view_name, const std::string& construct, const std::string& why);

// Raises unless the current user may read all that the query reads, and call all that it calls.
void checkRights(const Query* expanded);

}  // namespace kept::engine
