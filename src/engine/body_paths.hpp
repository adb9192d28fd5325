// A view's query runs with a safe search_path, as REFRESH does since PostgreSQL 17. A body in text that names
// something without its schema then fails, perhaps only for a later row, or finds a built-in namesake.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/declaration/declaration.hpp"
#include "pg/handles.hpp"

namespace kept::engine {

// Raises for such a body, with the ALTER FUNCTION that mends it. Runs in the user's own session.
void requireFoundNames(const Query* analyzed, Oid owner, const catalog::Declaration& declaration);

// The same, but only for a body that would find a namesake, and so go wrong without an error.
void refuseNamesakes(const Query* analyzed, Oid owner, const catalog::Declaration& declaration);

// For what only a call can show, and for a function that was replaced later.
class PathHints {
 public:
  PathHints() = default;
  explicit PathHints(const Query* expanded);

  // Adds the hint to an error of that kind.
  void around(FunctionRef<void()> work) const;

 private:
  std::multimap<std::string, std::string> cures_;  // by the function's bare name
};

}  // namespace kept::engine
