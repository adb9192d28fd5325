// Conditions and values over one row at a time, with no executor around them.
#pragma once

#include "row/row_format.hpp"

struct ExprContext;
struct ExprState;

namespace kept::query {

class RowExpressions {
 public:
  // The expressions are planned ones, whose Vars number the columns. Allocates in the current memory context.
  RowExpressions(const ColumnTypes& columns, List* conditions, const List* values);

  // Answers whether the row passes, and if so gives all values, or these. They hold until the next call.
  bool compute(Row row, RowBuffer& into) const { return compute(row, all_, into); }
  bool compute(Row row, const std::vector<std::size_t>& values, RowBuffer& into) const;

  [[nodiscard]] MemoryContextData* rowMemory() const;  // which each call resets

 private:
  struct Value {
    ExprState* program;  // none for a bare column
    int column;
  };

  ExprContext* context_;
  ExprState* condition_;
  std::vector<Value> values_;
  std::vector<std::size_t> all_;
};

}  // namespace kept::query
