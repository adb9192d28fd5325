// A view's query as it is stored, and with all that it names spelled out.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

namespace kept::query {

// A copy of a materialized view's or a plain view's stored query.
Query* storedQuery(Oid view);

// Whether the entry is a relation that the query reads: a stored query also lists its own view.
bool isSource(const RangeTblEntry* entry);
std::vector<RangeTblEntry*> sourcesIn(const Query* query);  // at any depth
bool readsRelations(const void* tree);                      // a source or a CTE

// Whether a FROM clause has the range table's entry of this index, and no outer join pads it with nulls.
bool isUnpadded(const void* from, int index);

// In place. A default argument may read the time or a table, or be volatile.
void spellOutDefaults(void* tree);

// A copy of an analyzed query with its plain views and default arguments expanded. Locks what it reads.
Query* expandViews(const Query* query);

}  // namespace kept::query
