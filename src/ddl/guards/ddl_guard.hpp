// Refuses DDL that would make a kept view impossible to keep, and names the view.
#pragma once

namespace kept::ddl {

void installDdlGuard();

}  // namespace kept::ddl
