// DDL can change a query's result without writing a row: it can attach a partition, replace a function
// or a plain view, rename an enum value, or refresh a materialized view. A view's signature is a hash
// of all that its rows and states rest on, apart from the sources' rows. When it changes, the view is
// recomputed, whatever the DDL was and whether or not any hook saw it.
#pragma once

#include <set>

#include "maintain/sources.hpp"

namespace kept::maintain {

struct Signature {
  std::uint64_t hash = 0;
  std::set<Oid> relations{};  // of row types: a change to one may change the hash
  bool has_user_functions = false;
};

Signature signatureOf(const algebra::PlanPtr& plan, const std::vector<Source>& sources,
                      const query::Expressions& expressions);

}  // namespace kept::maintain
