// What the routines of partitions share.
#pragma once

#include <string>

#include "catalog/declaration/declaration.hpp"

namespace kept::api {

// Targets and bounds are made of a view's values, so seeing them takes the right to read all of it.
bool maySeeValues(Oid view);
Datum targetDatum(const std::string& name);

}  // namespace kept::api
