// DDL can change a query's result without writing a row: it can attach a partition, replace a function
// or a plain view, rename an enum value, or refresh a materialized view. A view's signature is a hash
// of all that its rows and states rest on, apart from the sources' rows. When it changes, the view is
// recomputed, whatever the DDL was and whether or not any hook saw it. The exception is a change of
// nothing but the members, which engine/turnover.hpp turns into rows.
#pragma once

#include <set>
#include <string_view>

#include "catalog/families.hpp"
#include "engine/sources.hpp"
#include "query/functions/write_out.hpp"

namespace kept::engine {

struct Signature {
  std::uint64_t hash = 0;
  std::uint64_t without_members = 0;
  std::vector<catalog::Member> members{};
  std::set<Oid> relations{};  // of row types: a change to one may change the hash
  bool has_user_functions = false;
  bool has_cached_plans = false;  // of function bodies in text, or of domains' constraints

  void add(std::uint64_t number);
  void add(std::string_view text);
  // What the hash would be with those members.
  [[nodiscard]] std::uint64_t hashWith(const std::vector<catalog::Member>& others) const;
  // A member's `file`. The leaf need not be a member any longer.
  [[nodiscard]] std::uint64_t fileOf(const Source& source, const Leaf& leaf) const;
};

// `tablespace` is where the states belong, and `named` is what bodies gave to the plan.
Signature signatureOf(const algebra::PlanPtr& plan, const std::vector<Source>& sources,
                      const query::Expressions& expressions, Oid tablespace = 0,
                      const query::BodyUse& named = {});

}  // namespace kept::engine
