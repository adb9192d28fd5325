// Makes the indexes of views and of states.
#pragma once

#include "row/column_type.hpp"

namespace kept::store {

// Whether every value of the type fits in a btree entry, beside a few others.
bool fitsInBtree(const ColumnType& type);

// The index is named after its relation and the label. `elements` are IndexElem nodes.
Oid buildIndex(Oid relation, const char* label, const char* method, List* elements,
               char* tablespace = nullptr);

}  // namespace kept::store
