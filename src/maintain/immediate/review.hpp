// DDL can give an immediate view a new table to watch, or change its result without writing a row. What a
// statement touches is noted as it runs, and the views that rest on it are reviewed when it ends.
#pragma once

#include <cstddef>

#include "pg/fwd.hpp"
#include "pg/scoped.hpp"

namespace kept::maintain::immediate {

void installReviewHook();

// For a view that may have stopped being immediate, or lost its rows, or is being dropped.
void reviewLater(Oid view);
// For what the object access hook does not tell.
void noteStatement(const Node* statement);

// Leaves the notes of the statements in its scope to the one that encloses them.
[[nodiscard]] pg::Scoped<bool> putOffReviews();

std::size_t noteCount() noexcept;
// Reviews for the notes from this one on, and forgets them.
void reviewSince(std::size_t first);
void forgetNotes() noexcept;

}  // namespace kept::maintain::immediate
