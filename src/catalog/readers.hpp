// Reads PostgreSQL's own catalogs, and finds there which views read a relation.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "algebra/function_ref.hpp"
#include "pg/fwd.hpp"

namespace kept::catalog {

// Visits the fixed parts of a system catalog's rows whose leading indexed columns equal these OIDs.
void scanCatalog(Oid catalog, Oid index, std::initializer_list<std::pair<int, Oid>> conditions,
                 FunctionRef<void(const void*)> visit);

// All of a catalog's rows, each with a reader of its text columns.
using TextColumn = FunctionRef<std::string(int number)>;
void scanWithTexts(Oid catalog, FunctionRef<void(const void*, TextColumn)> visit);

std::vector<std::pair<Oid, Oid>> dependentsOf(Oid catalog, Oid object);  // each after its catalog
Oid relationOfRule(Oid rule);
std::string queryText(Oid view);  // with no semicolon
std::vector<Oid> constraintsOfDomain(Oid domain);
std::map<Oid, std::string> labelsOfEnum(Oid type);

// The materialized views that read any of these relations, directly or through views of either
// kind, each after those that it reads. Takes no lock on them.
std::vector<Oid> materializedReaders(const std::vector<Oid>& relations);

}  // namespace kept::catalog
