// From PostgreSQL's Query to the algebra.
#pragma once

#include "algebra/plan.hpp"
#include "query/expressions.hpp"

namespace kept::query {

enum class Purpose {
  Analysis,     // the time and volatile functions stay in their expressions
  Maintenance,  // the query has passed refuseUnkeepable
};

// The plan's columns are the expanded query's outputs, in order. Subqueries become lateral joins,
// UNION becomes an Aggregate over UnionAll, and grouping sets a UnionAll of Aggregates. What has
// no operator becomes Opaque.
algebra::PlanPtr translate(const Query* expanded, Expressions& expressions, Purpose purpose);

// The whole query as one Opaque operator.
algebra::PlanPtr translateAsOpaque(const Query* expanded, Expressions& expressions, const std::string& reason,
                                   const std::vector<Oid>& further_tables = {});

}  // namespace kept::query
