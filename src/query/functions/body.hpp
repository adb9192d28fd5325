// The body of a SQL function, as one call of it would have it.
#pragma once

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

struct FuncExpr;

namespace kept::query {

struct Body {
  Query* query = nullptr;           // in which $n is an external parameter
  bool gives_fields = false;        // its outputs are the fields of the result, and not the result itself
  TupleDescData* fields = nullptr;  // of a result that is a row
  bool strict = false;
  bool needs_path = false;  // a call would not find its names
  bool hides_rows = false;  // it reads with rights that its caller lacks
};

// Whether the function is in SQL, and its body one SELECT.
bool isOneQuery(Oid function);

// Runs the work as the function's role and with its SET clauses. No temporary table hides another there.
void asCalled(Oid function, FunctionRef<void()> work);

// Runs under asCalled, and raises what the call would. `fields` are those of a column definition list.
// It has no query if the result's type cannot be told, or if it writes.
Body analyzeBody(const FuncExpr* call, TupleDescData* fields);

}  // namespace kept::query
