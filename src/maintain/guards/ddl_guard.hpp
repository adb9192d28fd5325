// Refuses DDL that would make a kept view impossible to keep, and names the view.
#pragma once

namespace kept::maintain {

void installDdlGuard();

}  // namespace kept::maintain
