// Parse analysis of one statement of a function's body, without running the function.
#pragma once

#include <map>
#include <string>

#include "pg/fwd.hpp"

namespace kept::engine {

// Null where that takes what only a call can tell, such as a polymorphic argument's type or a record's
// fields, and for a statement that is in error. `variables` has each name's type, and each $n's.
Query* analyzeInBody(const Node* select, const std::string& text,
                     const std::multimap<std::string, Oid>& variables);

}  // namespace kept::engine
