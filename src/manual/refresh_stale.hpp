// Recomputes only the stale targets of a 'manual' view.
#pragma once

#include "catalog/declaration/declaration.hpp"

struct PlannerInfo;

namespace kept::manual {

// For a populated 'manual' view, on which the caller holds ExclusiveLock.
void refreshStale(Oid view, const catalog::Declaration& declaration);

// For the planner's hooks: whether this is such a refresh's plan, and is to take the table for empty.
bool leavesOut(const PlannerInfo* root, Oid table) noexcept;

}  // namespace kept::manual
