// A toy catalog and toy expressions, for testing key inference without a server.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <stdexcept>

#include "keys/inference.hpp"

namespace kept::keys::test {

using algebra::Columns;
using algebra::PlanPtr;

struct Node {
  ColumnId column = 0;
  Shape shape{};
  std::optional<int> literal{};
  CallFacts call{};
  bool is_volatile = false;
};

// Columns with an id from 900 are like numeric: values that agree can be stored differently.
class Toy : public testing::Test, public algebra::Scalars, public Facts {
 protected:
  static const Node& nodeOf(Expr expr) { return *static_cast<const Node*>(expr.handle); }
  Expr make(Node node) { return {&nodes_.emplace_back(std::move(node))}; }
  Expr shaped(Shape shape) { return make({.shape = std::move(shape)}); }

  Expr equal(Expr left, Expr right) {
    return shaped({.kind = Shape::Kind::Equal, .arguments = {left, right}, .strict = 2});
  }
  Expr equal(ColumnId left, ColumnId right) { return equal(reference(left), reference(right)); }
  Expr notNull(ColumnId column) {
    return shaped({.kind = Shape::Kind::IsNotNull, .arguments = {reference(column)}});
  }
  Expr function(ColumnId column) { return shaped({.arguments = {reference(column)}, .strict = 1}); }
  Expr widened(ColumnId column) {
    return shaped({.arguments = {reference(column)}, .strict = 1, .not_null_given = 1, .injective = true});
  }
  Expr coalesce(ColumnId first, ColumnId second) {
    return shaped(
        {.kind = Shape::Kind::Coalesce, .arguments = references({first, second}), .operation = kCoalesce});
  }
  Exprs references(const Columns& columns) { return algebra::Builder(*this).references(columns); }

  PlanPtr heap(const Columns& columns, TableFacts facts = {}) {
    tables_.push_back(std::move(facts));
    return algebra::makePlan(algebra::Scan{static_cast<unsigned>(tables_.size() - 1)}, {}, columns);
  }
  // The first column is the primary key.
  PlanPtr keyed(const Columns& columns) {
    const Reason reason{"key " + std::to_string(columns[0]), "index"};
    return heap(columns,
                {{{.parts = {reference(columns[0])}, .reason = reason}}, {{columns[0], {"not null"}}}});
  }
  static PlanPtr project(PlanPtr input, const Columns& columns, Exprs values) {
    return algebra::makePlan(algebra::Project{std::move(values)}, {std::move(input)}, columns);
  }
  static algebra::Keys by(const Columns& columns) {
    algebra::Keys keys;
    for (const ColumnId column : columns) keys.push_back({.column = column, .equality = 1});
    return keys;
  }

  bool isKey(const PlanPtr& plan, const Columns& columns) {
    return inference.keyWithin(plan, columns).has_value();
  }
  std::vector<Columns> keysOf(const PlanPtr& plan) {
    std::vector<Columns> keys;
    for (const InferredKey& key : inference.keysWithin(plan, plan->columns)) keys.push_back(key.columns);
    return keys;
  }

  TableFacts table(const algebra::Plan& scan) override {
    return tables_.at(scan.as<algebra::Scan>()->relation);
  }
  Shape shape(Expr expr) override { return nodeOf(expr).shape; }
  CallFacts call(Expr call) override { return nodeOf(call).call; }
  bool isVolatile(Expr expr) override { return nodeOf(expr).is_volatile; }
  bool isExact(Expr expr) override { return nodeOf(expr).column < 900; }
  bool comparesAlike(ColumnId first, ColumnId second) override { return (first < 900) == (second < 900); }
  bool groupsByAgreement(const algebra::Key& key) override { return key.equality != 0; }
  bool differ(Expr first, Expr second, ColumnId) override {
    return nodeOf(first).literal != nodeOf(second).literal;
  }
  bool implies(const Exprs& conditions, Expr predicate) override {
    return std::any_of(conditions.begin(), conditions.end(),
                       [&](Expr each) { return same(each, predicate); });
  }
  std::string describe(Expr expr) override { return "c" + std::to_string(nodeOf(expr).column); }

  algebra::Columns referencesIn(Expr expr) const override {
    if (const auto column = asColumn(expr)) return {*column};
    algebra::Columns columns;
    for (const Expr argument : expr ? nodeOf(expr).shape.arguments : Exprs{})
      columns = algebra::concat(columns, referencesIn(argument));
    return columns;
  }
  std::optional<ColumnId> asColumn(Expr expr) const override {
    return expr && nodeOf(expr).column != 0 ? std::optional(nodeOf(expr).column) : std::nullopt;
  }
  bool same(Expr left, Expr right) const override {
    return asColumn(left) && asColumn(left) == asColumn(right);
  }
  Expr substitute(Expr expr, const algebra::Substitution& replacements) override {
    const auto found = replacements.find(nodeOf(expr).column);
    return found != replacements.end() ? found->second : expr;
  }
  Expr reference(ColumnId column) override { return make({.column = column}); }
  Expr integer(std::int64_t value) override {
    return make({.shape = {.kind = Shape::Kind::Literal, .not_null_given = 0}, .literal = value});
  }
  Expr nullLike(ColumnId) override { return shaped({.kind = Shape::Kind::Literal}); }

  ColumnId newColumn(Expr) override { unused(); }
  Expr boolean(bool) override { unused(); }
  Exprs armsOf(Expr) const override { unused(); }
  std::optional<std::int64_t> greatestCompared(Expr, ColumnId) const override { unused(); }
  std::optional<algebra::Search> rangeOfBucket(const algebra::Search&) override { unused(); }
  Expr indexCondition(const algebra::Search&) override { unused(); }
  Expr hashPosition(const Exprs&) override { unused(); }
  Expr positionsIn(Expr) override { unused(); }
  Expr compute(algebra::Arithmetic, Expr, Expr) override { unused(); }
  Expr negate(Expr) override { unused(); }
  Expr isNull(Expr) override { unused(); }
  Expr choose(Expr, Expr, Expr) override { unused(); }
  Expr equalAs(const algebra::Key&, ColumnId) override { unused(); }
  Expr series(Expr) override { unused(); }
  Expr image(const Columns&) override { unused(); }
  algebra::Key imageKey(ColumnId) override { unused(); }
  std::optional<algebra::Equality> asEquality(Expr) const override { unused(); }
  std::optional<algebra::Inequality> asInequality(Expr) const override { unused(); }
  Expr withOperands(Expr, const algebra::Equality&) override { unused(); }
  [[nodiscard]] bool rejectsNulls(Expr, const algebra::ColumnSet&) const override { unused(); }
  Exprs betweenBounds(Expr, const algebra::Substitution&) override { unused(); }
  Expr replaceOperands(Expr, const algebra::ColumnSet&, FunctionRef<Expr(Expr)>) override { unused(); }
  algebra::Key groupingKey(ColumnId) override { unused(); }
  Expr sum(Expr) override { unused(); }
  Expr count(Expr) override { unused(); }
  std::optional<algebra::Accumulable> asAccumulable(Expr) override { unused(); }
  Expr callOver(Expr, const Columns&) override { unused(); }
  algebra::Key reversed(const algebra::Key&) override { unused(); }
  [[nodiscard]] bool isIndexable(const algebra::Key&, Expr) const override { unused(); }
  algebra::Searches searchesOf(Expr, const algebra::ColumnSet&) override { unused(); }
  Expr groupHash(const Exprs&) override { unused(); }
  Expr inOrder(Expr, Expr) override { unused(); }
  Expr linear(Expr, algebra::Linear) override { unused(); }
  std::optional<algebra::Cutoff> cutoffOfOwnDays(Expr) override { unused(); }
  std::optional<Expr> isTooLong(Expr) override { unused(); }
  Expr timePosition() override { unused(); }
  algebra::Exprs extent(const algebra::Exprs&, Expr, Expr) override { unused(); }
  Expr overlap(Expr, Expr) override { unused(); }
  Expr countRows() override { unused(); }
  Expr anyOf(Expr) override { unused(); }
  algebra::Frame frameOf(Expr, Expr, const algebra::Keys&) override { unused(); }
  std::optional<Expr> overPartition(Expr, Expr, const algebra::Keys&) override { unused(); }
  std::optional<Expr> groupValue(const algebra::Key&) override { unused(); }
  Expr replaceTests(Expr, FunctionRef<Expr(Expr)>) override { unused(); }
  std::optional<Expr> deniedEquality(Expr) override { unused(); }
  std::optional<Expr> nullOrFails(Expr, Expr) override { unused(); }
  Expr runningFrame() override { unused(); }
  Expr lead(Expr, std::int64_t) override { unused(); }
  std::optional<Expr> asRunning(Expr) override { unused(); }
  Expr withDaysApart(Expr, FunctionRef<Expr(Expr)>) override { unused(); }
  Expr asDivisor(Expr, ColumnId, Expr) override { unused(); }
  bool mayFail(Expr) const override { unused(); }
  std::optional<algebra::Equality> asComparison(Expr) const override { unused(); }
  Expr resumed(Expr, Expr, ColumnId, ColumnId) override { unused(); }
  bool isCondition(Expr) const override { unused(); }
  bool movesInSteps(Expr) const override { unused(); }
  Columns timeParameters(Expr) override { unused(); }
  std::optional<Expr> overNoRows(Expr) override { unused(); }
  std::optional<algebra::RankBound> rankBound(Expr, ColumnId, Expr) const override { unused(); }
  Expr atPreviousTime(Expr) override { unused(); }
  algebra::Crossings changedWithTime(Expr, const algebra::Substitution&) override { unused(); }

  Inference inference{*this, *this};

 private:
  [[noreturn]] static void unused() { throw std::logic_error("key inference builds no such expression"); }

  std::deque<Node> nodes_;
  std::vector<TableFacts> tables_;
};

}  // namespace kept::keys::test
