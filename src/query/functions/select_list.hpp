// A subquery cannot take a window function, a set or a grouped expression from the query around it, and
// cannot give a set to a select list. So the query is split for a call that needs one of these: an inner
// query computes the groups and windows, and the outer one makes the call, and sorts and limits.
#pragma once

#include <set>

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

namespace kept::query {

// The calls of this one level whose arguments cannot move into a subquery.
std::set<const Node*> callsWithFixedArguments(Query* query);

class CallWriter {
 public:
  virtual ~CallWriter() = default;

  virtual bool needsSubquery(const Node* call) = 0;
  virtual Node* value(const Node* call) = 0;
  virtual Query* values(const Node* call) = 0;  // of one that gives a set
};

// In place, where the level has such calls and can be split.
void splitForCalls(Query* query, CallWriter& writer);

}  // namespace kept::query
