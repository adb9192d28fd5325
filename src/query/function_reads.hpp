// The catalog does not know what a function reads, and no reading of its text can be sure. So while a
// view's query is planned or run, each query that a function starts is checked as it starts.
#pragma once

#include <vector>

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

namespace kept::query {

void installFunctionReadCheck();

// Raises if a function under `work` reads a relation that is not among these, which are ascending.
// It does so too where the function has caught that error. All read under the active snapshot, also a
// VOLATILE one, which would take its own.
void allowFunctionReads(const std::vector<Oid>& relations, FunctionRef<void()> work);

// For what is done with the query's rows, such as writing them to a view that has the user's indexes.
void ignoreFunctionReads(FunctionRef<void()> work);

}  // namespace kept::query
