// Knows whether a statement that writes rows is under way, and when one ends.
#pragma once

namespace kept::pg {

// `ended` is called after each INSERT, UPDATE, DELETE, MERGE or query with a writing CTE, once its
// AFTER triggers have fired. It fails the statement by throwing.
void onWritingStatementEnd(void (*ended)());

// Also true inside a trigger, since replication writes rows and fires triggers with no statement.
bool isWriting();

// Runs `body` as a writing statement. It may longjmp, so its caller must own no destructor.
void whileWriting(void (*body)(void*), void* argument);

// The same, for a scope of C++.
class Writing {
 public:
  Writing();
  ~Writing();
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;
};

}  // namespace kept::pg
