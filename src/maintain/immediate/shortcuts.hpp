// For a statement of one row, starting an executor and changing search_path cost more than the work. Both
// can be spared where the view runs nothing but PostgreSQL's own functions on its own types.
#pragma once

#include "maintain/program.hpp"

struct ExprContext;
struct ExprState;

namespace kept::maintain::immediate {

// Whether applying a change runs no code that could look a name up.
bool runsOnlyBuiltIns(Program& program);

// pg::AsRole for such a program, which leaves search_path alone.
class AsOwnerOfBuiltIns {
 public:
  explicit AsOwnerOfBuiltIns(const Program& program);
  ~AsOwnerOfBuiltIns();
  AsOwnerOfBuiltIns(const AsOwnerOfBuiltIns&) = delete;
  AsOwnerOfBuiltIns& operator=(const AsOwnerOfBuiltIns&) = delete;

 private:
  pg::WithSettings settings_;
  Oid previous_role_ = 0;
  int previous_context_ = 0;
};

// The expressions of a rule's query that only filters and projects a change, ready to be evaluated.
class RowwiseQuery {
 public:
  // Nothing for any other query. Allocates in the current memory context.
  static std::optional<RowwiseQuery> of(const PlannedStmt* statement);
  void run(delta::Change& change, delta::Sink sink) const;

 private:
  ExprContext* context_ = nullptr;
  ExprState* condition_ = nullptr;
  std::vector<ExprState*> values_;  // without the weight
};

}  // namespace kept::maintain::immediate
