// kept.security_invoker: reading the view takes the rights that running its query would.
#pragma once

#include "pg/fwd.hpp"

namespace kept::planner {

// Raises unless the current user could run the view's query and would see all of its sources' rows.
void requireSourceRights(Oid view);

// The same as a question, for catalog views that show what a view holds. True without the option.
bool hasSourceRights(Oid view);

}  // namespace kept::planner
