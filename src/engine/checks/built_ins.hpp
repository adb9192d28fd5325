// Which of PostgreSQL's own functions give the same result for as long as a view's signature and pinned
// settings stay the same. A STABLE one counts only if it is known to, so a new release's are refused.
#pragma once

#include <string>

#include "pg/fwd.hpp"

namespace kept::engine {

// `zone` is the function's first argument, if that is a literal. Goes by the present TimeZone.
bool isRepeatable(Oid built_in, const std::string& zone = "");

// Whether it searches with default_text_search_config.
bool usesDefaultConfiguration(Oid built_in);

// Whether a value of the type is printed, or read, with the present name of some object, as a regclass is.
// Text search configurations and dictionaries do not count, since a signature has their names.
bool holdsObjectNames(Oid type);

}  // namespace kept::engine
