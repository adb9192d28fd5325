// From PostgreSQL's Query to the algebra.
#pragma once

#include "algebra/plan.hpp"
#include "query/expressions.hpp"

namespace kept::query {

// A copy of a materialized view's or a plain view's stored query.
Query* storedQuery(Oid view);

// Whether the entry is a relation that the query reads: a stored query also lists its own view.
bool isSource(const RangeTblEntry* entry);

// In place. A default argument may read the time or a table, or be volatile.
void spellOutDefaults(void* tree);

// A copy of an analyzed query with its plain views and default arguments expanded. Locks what it reads.
Query* expandViews(const Query* query);

enum class Purpose {
  Analysis,     // the time and volatile functions stay in their expressions
  Maintenance,  // the query has passed refuseUnkeepable
};

// The plan's columns are the expanded query's outputs, in order. Subqueries become lateral joins,
// UNION becomes an Aggregate over UnionAll, and grouping sets a UnionAll of Aggregates. What has
// no operator becomes Opaque.
algebra::PlanPtr translate(const Query* expanded, Expressions& expressions, Purpose purpose);

// The whole query as one Opaque operator.
algebra::PlanPtr translateAsOpaque(const Query* expanded, Expressions& expressions,
                                   const std::string& reason);

}  // namespace kept::query
