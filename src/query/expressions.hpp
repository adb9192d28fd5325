// The algebra's expressions are PostgreSQL's own expression nodes. A reference to a column is a Var
// whose varno is the column's id. A subquery that reads no table stays inside its expression, and
// there such a Var has the varlevelsup that leads out of the expression.
#pragma once

#include <string>

#include "algebra/function_ref.hpp"
#include "algebra/scalars.hpp"
#include "pg/fwd.hpp"
#include "row/column_type.hpp"

namespace kept::query {

using algebra::ColumnId;

inline Node* nodeOf(algebra::Expr expr) { return static_cast<Node*>(const_cast<void*>(expr.handle)); }

// Copies an expression, replacing each reference to a column by what `replace` gives, if not null.
Node* replaceColumns(const void* expression, FunctionRef<Node*(ColumnId)> replace);

// The external parameters that stand for the time of this batch and of the previous one.
inline constexpr int kClockParameter = 1;
inline constexpr int kPreviousClockParameter = 2;

// Allocates in the current memory context.
class Expressions final : public algebra::Scalars {
 public:
  ColumnId addColumn(ColumnType type);
  [[nodiscard]] const ColumnType& typeOf(ColumnId column) const { return columns_.at(column - 1); }
  [[nodiscard]] ColumnTypes typesOf(const algebra::Columns& columns) const;
  void setName(ColumnId column, std::string name) { columns_.at(column - 1).name = std::move(name); }
  [[nodiscard]] std::size_t columnCount() const { return columns_.size(); }
  void forgetColumnsAfter(std::size_t count) { columns_.resize(count); }

  algebra::Expr rowNumber(bool share_ties, bool dense = false);  // row_number(), rank() or dense_rank()
  algebra::Expr wholeFrame();

  ColumnId newColumn(algebra::Expr like) override;
  [[nodiscard]] algebra::Columns referencesIn(algebra::Expr expr) const override;
  [[nodiscard]] std::optional<ColumnId> asColumn(algebra::Expr expr) const override;
  [[nodiscard]] bool same(algebra::Expr left, algebra::Expr right) const override;
  algebra::Expr substitute(algebra::Expr expr, const algebra::Substitution& replacements) override;
  algebra::Expr reference(ColumnId column) override;
  algebra::Expr nullLike(ColumnId column) override;
  algebra::Expr boolean(bool value) override;
  algebra::Expr integer(std::int64_t value) override;
  algebra::Expr compute(algebra::Arithmetic op, algebra::Expr left, algebra::Expr right) override;
  algebra::Expr negate(algebra::Expr condition) override;
  algebra::Expr isNull(algebra::Expr value) override;
  algebra::Expr choose(algebra::Expr condition, algebra::Expr then, algebra::Expr otherwise) override;
  algebra::Expr equalAs(const algebra::Key& key, ColumnId other) override;
  algebra::Expr series(algebra::Expr count) override;
  algebra::Expr image(const algebra::Columns& columns) override;
  algebra::Key imageKey(ColumnId image) override;
  std::optional<algebra::Expr> groupValue(const algebra::Key& key) override;
  algebra::Expr replaceTests(algebra::Expr expr, FunctionRef<algebra::Expr(algebra::Expr)> replace) override;
  algebra::Expr replaceOperands(algebra::Expr expr, const algebra::ColumnSet& columns,
                                FunctionRef<algebra::Expr(algebra::Expr)> replace) override;
  [[nodiscard]] algebra::Exprs armsOf(algebra::Expr condition) const override;
  std::optional<algebra::Expr> deniedEquality(algebra::Expr condition) override;
  algebra::Expr asDivisor(algebra::Expr expr, ColumnId column, algebra::Expr value) override;
  [[nodiscard]] bool mayFail(algebra::Expr value) const override;
  [[nodiscard]] std::optional<algebra::Equality> asComparison(algebra::Expr expr) const override;
  [[nodiscard]] std::optional<algebra::Equality> asEquality(algebra::Expr expr) const override;
  [[nodiscard]] std::optional<algebra::Inequality> asInequality(algebra::Expr expr) const override;
  std::optional<algebra::Expr> nullOrFails(algebra::Expr value, algebra::Expr comparison) override;
  [[nodiscard]] bool rejectsNulls(algebra::Expr condition, const algebra::ColumnSet& columns) const override;
  algebra::Exprs betweenBounds(algebra::Expr comparison, const algebra::Substitution& earlier) override;
  algebra::Expr withOperands(algebra::Expr comparison, const algebra::Equality& operands) override;
  algebra::Key groupingKey(ColumnId column) override;
  algebra::Key reversed(const algebra::Key& key) override;
  [[nodiscard]] bool isIndexable(const algebra::Key& key, algebra::Expr value) const override;
  algebra::Searches searchesOf(algebra::Expr condition, const algebra::ColumnSet& own) override;
  std::optional<algebra::Search> rangeOfBucket(const algebra::Search& equality) override;
  algebra::Expr indexCondition(const algebra::Search& equality) override;
  algebra::Expr groupHash(const algebra::Exprs& keys) override;
  algebra::Expr hashPosition(const algebra::Exprs& keys) override;
  algebra::Expr positionsIn(algebra::Expr list) override;
  algebra::Expr inOrder(algebra::Expr low, algebra::Expr high) override;
  algebra::Expr linear(algebra::Expr position, algebra::Linear function) override;
  algebra::Expr timePosition() override;
  static std::optional<algebra::Linear> horizonOf(const algebra::Search& search);
  std::optional<algebra::Cutoff> cutoffOfOwnDays(algebra::Expr condition) override;
  std::optional<algebra::Expr> isTooLong(algebra::Expr position) override;
  algebra::Exprs extent(const algebra::Exprs& keys, algebra::Expr low, algebra::Expr high) override;
  algebra::Expr overlap(algebra::Expr extent, algebra::Expr other) override;
  algebra::Expr sum(algebra::Expr integer) override;
  algebra::Expr countRows() override;
  algebra::Expr anyOf(algebra::Expr value) override;
  algebra::Expr count(algebra::Expr value) override;
  [[nodiscard]] std::optional<algebra::RankBound> rankBound(algebra::Expr call, ColumnId result,
                                                            algebra::Expr condition) const override;
  [[nodiscard]] std::optional<std::int64_t> greatestCompared(algebra::Expr expr,
                                                             ColumnId column) const override;
  std::optional<algebra::Accumulable> asAccumulable(algebra::Expr call) override;
  algebra::Expr callOver(algebra::Expr call, const algebra::Columns& arguments) override;
  std::optional<algebra::Expr> overNoRows(algebra::Expr call) override;
  [[nodiscard]] bool isCondition(algebra::Expr predicate) const override;
  [[nodiscard]] bool movesInSteps(algebra::Expr predicate) const override;
  algebra::Expr atPreviousTime(algebra::Expr predicate) override;
  algebra::Expr withDaysApart(algebra::Expr predicate,
                              FunctionRef<algebra::Expr(algebra::Expr)> replace) override;
  algebra::Columns timeParameters(algebra::Expr predicate) override;
  algebra::Crossings changedWithTime(algebra::Expr predicate, const algebra::Substitution& values) override;
  algebra::Expr runningFrame() override;
  algebra::Expr lead(algebra::Expr value, std::int64_t rows) override;
  std::optional<algebra::Expr> asRunning(algebra::Expr aggregate) override;
  algebra::Frame frameOf(algebra::Expr call, algebra::Expr frames, const algebra::Keys& order) override;
  std::optional<algebra::Expr> overPartition(algebra::Expr call, algebra::Expr frames,
                                             const algebra::Keys& order) override;
  algebra::Expr resumed(algebra::Expr call, algebra::Expr frames, ColumnId place, ColumnId stored) override;

 private:
  std::vector<ColumnType> columns_;
};

}  // namespace kept::query
