// kept.maintain = 'immediate', as a view::Mode.
#pragma once

namespace kept::immediate {

void addMode();
// Before the other handlers of statements, so that it also sees the statements that they take over.
void installHooks();

}  // namespace kept::immediate
