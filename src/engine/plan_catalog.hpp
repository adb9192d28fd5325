// What the passes ask of the database: keys, and the indexes that would serve a rule.
#pragma once

#include <set>

#include "algebra/passes/passes.hpp"
#include "query/expressions.hpp"

namespace kept::query {
class SubplanKeys;
}

namespace kept::engine {

class PlanCatalog final : public algebra::Catalog {
 public:
  // A view goes on with the indexes of its own that it `has`, so that CREATE INDEX does not recompute it.
  PlanCatalog(query::Expressions& expressions, std::set<std::uint64_t> has, bool has_many_writers)
      : expressions_(expressions), has_(std::move(has)), has_many_writers_(has_many_writers) {}

  algebra::PlanPtr prepareForMaintenance(const algebra::PlanPtr& plan);

  bool isUnique(const algebra::PlanPtr& plan, const algebra::Columns& columns) override;
  algebra::Columns keyOf(const algebra::PlanPtr& plan) override;
  algebra::PrimaryKey primaryKeyOf(const algebra::Scan& scan) override;
  bool isExact(const algebra::Key& key) override;
  bool hasManyWriters() override { return has_many_writers_; }
  std::string indexFor(const algebra::Lookup& lookup, std::vector<std::size_t>& state_columns) override;
  void noteFullRead(const char* construct) override { full_reads.insert(construct); }

  std::set<std::uint64_t> own_indexes;  // a hash of each lookup that no index of the user's serves
  std::set<std::string> advice;         // CREATE INDEX statements that would
  std::set<std::string> full_reads;

 private:
  bool servedByState(const algebra::Lookup& lookup, std::vector<std::size_t>& columns);

  query::Expressions& expressions_;
  std::set<std::uint64_t> has_;
  bool has_many_writers_;
  query::SubplanKeys* keys_ = nullptr;  // while a plan is prepared
};

}  // namespace kept::engine
