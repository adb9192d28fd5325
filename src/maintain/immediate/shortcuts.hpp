// For a statement of one row, changing search_path costs more than the work. It can be spared where the view
// runs nothing but PostgreSQL's own functions on its own types.
#pragma once

#include "maintain/program/program.hpp"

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

}  // namespace kept::maintain::immediate
