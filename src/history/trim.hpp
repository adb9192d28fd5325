// Removes the changes that are older than kept.history.
#pragma once

#include "pg/fwd.hpp"

namespace kept::history {

// For a writer of the view, before it adds to the history. It waits for no one, and mostly does nothing.
void trimAsWriter(Oid view, std::int64_t history);

}  // namespace kept::history
