// For a small change, starting an executor costs more than the work. Filters and projections need none.
#pragma once

#include <optional>

#include "delta/engine.hpp"
#include "pg/fwd.hpp"
#include "query/row_expressions.hpp"

namespace kept::engine {

// Whether the expression is made of built-ins that hold on to nothing of the transaction which prepares them.
bool isPlain(const void* tree);

// The expressions of a rule's query that only filters and projects a change, ready to be evaluated.
class RowwiseQuery {
 public:
  // Nothing for any other query. Allocates in the current memory context.
  static std::optional<RowwiseQuery> of(const PlannedStmt* statement);
  void run(delta::Change& change, delta::Sink sink) const;

 private:
  RowwiseQuery(query::RowExpressions expressions, std::size_t width)
      : expressions_(std::move(expressions)), width_(width) {}

  query::RowExpressions expressions_;  // without the weight
  std::size_t width_;
};

}  // namespace kept::engine
