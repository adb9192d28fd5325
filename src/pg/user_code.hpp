// Whose rights a user's function gets when pg_kept has it run.
//
// Opening an index, planning a query or checking a domain can each call a function that any role wrote.
// pg_kept does such things in superusers' processes and in other roles' sessions. So inside its own code,
// no such function runs unless a scope says as whom: pg::AsRole, or `asCaller`. A path that forgets fails
// with an internal error, before the function has run.
#pragma once

#include "pg/scoped.hpp"

namespace kept::pg {

void installUserCodeCheck();

// pg::entry sets this.
[[nodiscard]] Scoped<bool> inExtensionCode() noexcept;

// Whether the present work is pg_kept's own, and not that of a statement which it passes on.
bool isExtensionsWork() noexcept;

// For a statement or an expression that the current user gave, and so has chosen to run.
[[nodiscard]] Scoped<bool> asCaller() noexcept;

}  // namespace kept::pg
