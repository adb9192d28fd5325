// What the routines of partitions share.
#pragma once

#include <string>

#include "catalog/declaration.hpp"

namespace kept::partitions {

// For a populated 'manual' view, on which the caller holds ExclusiveLock.
void refreshStale(Oid view, const catalog::Declaration& declaration);

// Targets and bounds are made of a view's values, so seeing them takes the right to read all of it.
bool maySeeValues(Oid view);
Datum targetDatum(const std::string& name);

}  // namespace kept::partitions
