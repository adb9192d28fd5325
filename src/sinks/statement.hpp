// One SQL statement of a sink, planned once. It runs with the current role's rights.
//
// In its text, the view has the alias v, the target t, and `rowsName()` names a bag of rows, whose
// columns are c1, c2, ... and then the weight.
#pragma once

#include "query/run.hpp"
#include "row/row_bag.hpp"
#include "sinks/sink.hpp"

struct QueryEnvironment;

namespace kept::sinks {

std::string rowsName();

class Statement {
 public:
  Statement(const Sink& sink, const std::string& sql, RowBag* rows = nullptr,
            const ColumnTypes& parameters = {});

  // Reads under the active snapshot.
  void select(FunctionRef<void(Row)> receive) const;
  // Changes the latest rows, at any isolation level, and answers how many.
  std::uint64_t modify(Row parameters = {}) const;

 private:
  pg::Arena memory_{"pg_kept sink statement"};
  query::Inputs inputs_;
  std::vector<Oid> parameters_;
  QueryEnvironment* environment_ = nullptr;
  const char* text_ = nullptr;
  PlannedStmt* plan_ = nullptr;
};

}  // namespace kept::sinks
