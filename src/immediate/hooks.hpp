// The moments at which immediate views are brought up to date.
#pragma once

namespace kept::immediate {

// Before the other handlers of statements, so that it also sees the statements that they take over.
void installHooks();

}  // namespace kept::immediate
