// An immediate view with the one target [] stores no statistics, as all of its writers would have to take
// turns at that record. They are measured when they are asked for.
#pragma once

#include "catalog/declaration/declaration.hpp"

namespace kept::stats {

bool hasUnstoredStatistics(const catalog::Declaration& declaration);
// False for a view with no rows to measure.
bool hasUnstoredStatistics(Oid view);

// Of the rows that the active snapshot sees, in whatever order.
std::uint64_t hashOfRows(Oid view);

}  // namespace kept::stats
