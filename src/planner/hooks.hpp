// What happens when a statement reads a kept view.
#pragma once

namespace kept::planner {

void installHooks();

}  // namespace kept::planner
