// DDL can give an immediate view a new table to watch, or change its result without writing a row. What a
// statement touches is noted as it runs, and the views that rest on it are reviewed when it ends.
#pragma once

#include <cstddef>
#include <cstdint>

#include "pg/fwd.hpp"
#include "pg/scoped.hpp"

namespace kept::immediate {

void installReviewHook();

// For a view that may have stopped being immediate, or lost its rows, or is being dropped.
void reviewLater(Oid view);
// For the views that no statement is to blame for, as after a restart: each is recomputed if it is outdated,
// and goes into error if that fails.
void reviewAllLater();
bool anyOutdated();  // it passes over a view that is locked
// The same, once those who are reviewing all views, and so have them locked, have ended.
bool anyOutdatedAfterReviews(std::int64_t timeout);

// Before the statement runs. DETACH CONCURRENTLY commits halfway, and may end there.
void noteConcurrentDetach(const Node* statement);

// For what the object access hook does not tell.
void noteStatement(const Node* statement);

// Leaves the notes of the statements in its scope to the one that encloses them.
[[nodiscard]] pg::Scoped<bool> putOffReviews();

std::size_t noteCount() noexcept;
// Reviews for the notes from this one on, and forgets them.
void reviewSince(std::size_t first);
void forgetNotes() noexcept;

}  // namespace kept::immediate
