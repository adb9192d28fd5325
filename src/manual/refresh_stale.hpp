// Recomputes only the stale targets of a 'manual' view.
#pragma once

#include "catalog/declaration/declaration.hpp"

namespace kept::manual {

// For a populated 'manual' view, on which the caller holds ExclusiveLock.
void refreshStale(Oid view, const catalog::Declaration& declaration);

}  // namespace kept::manual
