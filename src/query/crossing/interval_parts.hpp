// An interval's months and days have a length that depends on the time that they are added to. The rest has
// not.
#pragma once

#include <optional>

#include "pg/fwd.hpp"

struct Const;

namespace kept::query {

// Of the interval that the function adds to a time. Zero for any other function.
int signOfInterval(Oid function);
// As in `days * interval '1 day'`: an integer times a constant that has days or months.
struct DayCount {
  const Node* count;
  const Const* unit;
};
std::optional<DayCount> asDayCount(const Node* interval);

// Whether it is such a rest, as Expressions::withDaysApart makes it.
bool lacksDays(const Node* interval);

}  // namespace kept::query
