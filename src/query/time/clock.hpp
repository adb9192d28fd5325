// The time is a parameter of a kept view's query, so that a batch can state what time it is.
#pragma once

#include "pg/fwd.hpp"

namespace kept::query {

bool isClockCall(const Node* node);  // now(), current_date and their like
bool isCondition(const Node* node);  // an operator or function that gives a boolean
Query* withClockParameter(const Query* query);
bool isClockParameter(const Node* node);
bool readsClockParameter(const void* tree);

// Makes CASE x WHEN y into CASE WHEN x = y where it reads the clock parameter, in place.
Query* withCasesSpelledOut(Query* query);

}  // namespace kept::query
