// Statements that concern the workers themselves: those that need a database to have no connection,
// CREATE DATABASE, whose template may hold kept views, and COMMIT PREPARED.
#pragma once

namespace kept::ddl {

void installServerDdlHook();

}  // namespace kept::ddl
