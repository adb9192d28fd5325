// Knows whether a statement that writes rows is under way, and when one ends.
#pragma once

#include "algebra/function_ref.hpp"
#include "pg/scoped.hpp"

namespace kept::pg {

// `ended` is called after each INSERT, UPDATE, DELETE, MERGE or query with a writing CTE, once its
// AFTER triggers have fired. It fails the statement by throwing.
void onWritingStatementEnd(void (*ended)());

// Also true inside a trigger, since replication writes rows and fires triggers with no statement.
bool isWriting();

// Runs `body` as a writing statement. It may longjmp, so its caller must own no destructor.
void whileWriting(FunctionRef<void()> body);
// The same, for a scope of C++.
[[nodiscard]] Scoped<int> asWriting();

}  // namespace kept::pg
