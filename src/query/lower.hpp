// From the algebra back to a Query, which PostgreSQL then plans and runs. Everything is bound by
// OID, so no rename can change what the query means.
#pragma once

#include "algebra/plan.hpp"
#include "query/expressions.hpp"

namespace kept::query {

struct Bindings {
  const std::vector<Oid>& states;          // the relation of each Stored operator
  std::vector<double> argument_rows;       // the size of each Argument
  FunctionRef<double(int state)> entries;  // of a state that is in runs
};

std::string argumentName(int position);

Query* lower(const algebra::PlanPtr& plan, Expressions& expressions, const Bindings& bindings);

}  // namespace kept::query
