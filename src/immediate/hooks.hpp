// The moments at which immediate views are brought up to date.
#pragma once

namespace kept::immediate {

// After the extension's other utility hooks, so that it also sees the statements that they take over.
void installHooks();

}  // namespace kept::immediate
