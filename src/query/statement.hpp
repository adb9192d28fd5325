// SQL that pg_kept writes as text, planned once. It runs with the current role's rights.
#pragma once

#include "pg/handles.hpp"
#include "pg/memory.hpp"
#include "query/run.hpp"

namespace kept::query {

// Gives the query to plan, from the analyzed one.
using Rewrite = FunctionRef<Query*(Query*)>;
Query* withRulesApplied(Query* analyzed);

struct Sql {
  std::string text;
  std::vector<RowBag*> arguments{};  // the text calls the i-th argumentName(i)
  std::vector<Oid> parameters{};
  Workload workload = Workload::Whole;
  pg::Settings settings{};  // under which its constants are read
};

class Statement {
 public:
  explicit Statement(const Sql& sql) : Statement(sql, [](Query* query) { return withRulesApplied(query); }) {}
  Statement(const Sql& sql, Rewrite rewrite);

  // Reads under the active snapshot.
  void select(FunctionRef<void(Row)> receive) const;
  // Changes the latest rows, at any isolation level, and answers how many.
  std::uint64_t modify(Row parameters = {}) const;

 private:
  pg::Arena memory_{"pg_kept statement"};
  Inputs inputs_;
  std::vector<Oid> parameters_;
  QueryEnvironment* environment_ = nullptr;
  const char* text_ = nullptr;
  PlannedStmt* plan_ = nullptr;
};

// For a query of the catalogs, whose columns are all text. A null is empty.
std::vector<std::vector<std::string>> selectTexts(const std::string& sql, std::size_t columns = 1);

}  // namespace kept::query
