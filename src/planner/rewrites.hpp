// Changes to one level of a query, in place, before it is planned. They rest on the view's indexes,
// NOT NULL marks and query, and a change to any of those invalidates the plans that read the view.
#pragma once

#include "pg/fwd.hpp"

namespace kept::planner {

// What the query's FROM consists of, if that is a single item.
struct OnlySource {
  RangeTblEntry* entry = nullptr;
  int index = 0;
};
OnlySource onlySourceOf(const Query* query);
bool isKeptView(const RangeTblEntry* entry);
// Whether the query yields one row for each row of its FROM that passes its WHERE.
bool goesRowByRow(const Query* query);

// Drops DISTINCT and an aggregate-free GROUP BY that cover a trusted key. PostgreSQL itself
// removes unused left joins, since a trusted key is a unique index.
void dropNeedlessGrouping(Query* query);

// Replaces IS [NOT] NULL on a kept view's NOT NULL column by its result.
void foldNullTests(Query* query);

// Gives a plain read of a kept view the ORDER BY that the view's own query ends in.
void followViewOrder(Query* query);

// COPY of a kept view as COPY of a query on it, so that it is such a read. Others stay as they are.
PlannedStmt* copyThroughQuery(PlannedStmt* statement);

// A column can have become NOT NULL, or have been appended as that, after a reader's snapshot was taken.
// The rows which that snapshot sees may then have nulls in it, or end before it.
// This tells whether the view has such a column for the active snapshot.
bool hasNewerNotNull(Oid view);

}  // namespace kept::planner
