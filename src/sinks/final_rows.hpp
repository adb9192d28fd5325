// A sink's `final`: the condition under which it leaves a row of its target as it is.
//
// The label holds it in a form that means the same in every session, with the names of the target's columns.
#pragma once

#include <string>

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

namespace kept::sinks {

// From the user's text, under the session's settings. Raises unless it is one condition on the target's row.
std::string storedCondition(const std::string& text, Oid target);

// SQL that is true or false, for a statement that calls the target t. It is to be read under the portable
// settings. The current role is the view's owner.
std::string conditionOnTarget(const std::string& stored, Oid target);

// Runs a statement that renames or moves something, and gives the conditions that name it the new name.
void keepFinalNames(FunctionRef<void()> rename);

}  // namespace kept::sinks
