// What no change feed describes, and so cannot be kept.
#pragma once

#include <string>
#include <vector>

#include "pg/fwd.hpp"

namespace kept::maintain {

inline constexpr int kDeepestNesting = 64;
inline constexpr int kMostRelations = 256;
inline constexpr std::size_t kWidestJoin = 64;
inline constexpr int kLongestChain = 64;

// Takes a query whose plain views are not yet expanded, since that can take any amount of memory.
void refuseTooManyRelations(const Query* analyzed, const std::string& view_name);

// Takes a query whose plain views are expanded, and runs as the view's owner.
void refuseUnkeepable(const Query* expanded, const std::string& view_name);

// The words that go before the name of a relation whose changes are not logged; null for any other.
const char* kindWithNoFeed(Oid relation);

[[noreturn]] void refuse(const std::string& view_name, const std::string& construct, const std::string& why);
[[noreturn]] void refuseAsTooLarge(const std::string& view_name, const std::string& limit);

// Raises unless the current user may read all that the query reads, and call all that it calls.
void checkRights(const Query* expanded);

// The functions that an expression node calls itself, with an aggregate's own.
std::vector<Oid> functionsOf(Node* node);

}  // namespace kept::maintain
