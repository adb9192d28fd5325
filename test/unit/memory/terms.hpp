// Expressions over nullable integers, in which true is 1 and false is 0.
#pragma once

#include <deque>

#include "algebra/build.hpp"

namespace kept::test {

using namespace algebra;  // NOLINT(google-build-using-namespace)

enum class Function {
  Column,
  Constant,
  Now,
  Before,
  // These five are strict.
  Subtract,
  Multiply,
  Divide,
  Equal,
  Greater,
  Least,
  Differ,
  Choose,
  Image,
  Series,
  Query,
  // Aggregate and window calls. Running totals cannot keep Median.
  Sum,
  Count,
  CountDistinct,
  Min,
  Median,
  Rank,
};

using Value = std::optional<std::int64_t>;

struct Term {
  Function function;
  Exprs arguments{};
  Value value{};  // a constant's, or a column's id
  PlanPtr query{};
};

inline const Term& termOf(Expr expr) { return *static_cast<const Term*>(expr.handle); }

class Terms final : public Scalars {
 public:
  Expr make(Term term) { return {&terms_.emplace_back(std::move(term))}; }
  Expr call(Function function, Exprs arguments = {}) { return make({function, std::move(arguments)}); }
  Expr constant(Value value) { return make({Function::Constant, {}, value}); }

  ColumnId newColumn(Expr /*like*/) override { return ++columns_; }
  [[nodiscard]] ColumnSet columnsOf(Expr expr) const override {
    if (const auto column = asColumn(expr)) return {*column};
    ColumnSet columns;
    for (const Expr argument : termOf(expr).arguments) columns.merge(columnsOf(argument));
    return columns;
  }
  [[nodiscard]] std::optional<ColumnId> asColumn(Expr expr) const override {
    return termOf(expr).function == Function::Column ? termOf(expr).value : std::nullopt;
  }
  [[nodiscard]] bool same(Expr left, Expr right) const override {
    const Term& one = termOf(left);
    const Term& other = termOf(right);
    return one.function == other.function && one.value == other.value &&
           std::ranges::equal(one.arguments, other.arguments, [&](Expr a, Expr b) { return same(a, b); });
  }
  Expr substitute(Expr expr, const Substitution& replacements) override {
    const auto found = replacements.find(asColumn(expr).value_or(0));
    if (found != replacements.end()) return found->second;
    return withArguments(expr, [&](Expr argument) { return substitute(argument, replacements); });
  }

  Expr reference(ColumnId column) override { return make({Function::Column, {}, column}); }
  Expr nullLike(ColumnId /*column*/) override { return constant({}); }
  Expr boolean(bool value) override { return constant(value); }
  Expr integer(std::int64_t value) override { return constant(value); }
  Expr compute(Arithmetic op, Expr left, Expr right) override {
    constexpr Function kFunctions[] = {Function::Subtract, Function::Multiply, Function::Divide,
                                       Function::Least,    Function::Equal,    Function::Greater};
    return call(kFunctions[static_cast<int>(op)], {left, right});
  }
  Expr negate(Expr condition) override { return call(Function::Subtract, {integer(1), condition}); }
  Expr isNull(Expr value) override { return negate(call(Function::Differ, {value, constant({})})); }
  Expr choose(Expr condition, Expr then, Expr otherwise) override {
    return call(Function::Choose, {condition, then, otherwise});
  }
  Expr equalAs(const Key& key, ColumnId other) override {
    return call(Function::Equal, {reference(key.column), reference(other)});
  }
  Expr series(Expr count) override { return call(Function::Series, {count}); }
  Expr image(const Columns& columns) override {
    return call(Function::Image, Builder(*this).references(columns));
  }
  Key imageKey(ColumnId image) override { return groupingKey(image); }
  Key groupingKey(ColumnId column) override { return {column, 1, 1}; }

  [[nodiscard]] std::optional<Equality> asEquality(Expr expr) const override {
    const Term& term = termOf(expr);
    if (term.function != Function::Equal) return std::nullopt;
    return Equality{term.arguments[0], term.arguments[1]};
  }
  [[nodiscard]] bool rejectsNulls(Expr condition, const ColumnSet& columns) const override {
    const Term& term = termOf(condition);
    if (const auto column = asColumn(condition)) return columns.contains(*column);
    return term.function >= Function::Subtract && term.function <= Function::Greater &&
           (rejectsNulls(term.arguments[0], columns) || rejectsNulls(term.arguments[1], columns));
  }
  std::optional<Expr> betweenBounds(Expr comparison, ColumnId bound, ColumnId old_bound) override {
    const Term& term = termOf(comparison);
    if (term.function != Function::Greater || asColumn(term.arguments[1]) != bound) return std::nullopt;
    return call(Function::Differ, {comparison, substitute(comparison, {{bound, reference(old_bound)}})});
  }
  Expr withOperands(Expr /*equality*/, const Equality& operands) override {
    return call(Function::Equal, {operands.left, operands.right});
  }

  Expr sum(Expr integer) override { return call(Function::Sum, {integer}); }
  Expr count(Expr value) override { return call(Function::Count, {value}); }
  std::optional<Accumulable> asAccumulable(Expr call) override {
    const Term& term = termOf(call);
    if (term.function == Function::Median) return std::nullopt;
    return Accumulable{
        term.arguments.empty() ? Expr() : term.arguments[0],
        term.function == Function::CountDistinct ? std::optional(groupingKey(0)) : std::nullopt};
  }
  [[nodiscard]] bool isExtreme(Expr call) const override { return termOf(call).function == Function::Min; }
  Expr callOver(Expr original, ColumnId argument) override {
    return call(counts(original) ? Function::Count : termOf(original).function, {reference(argument)});
  }
  std::optional<Expr> overNoRows(Expr call) override { return constant(counts(call) ? Value(0) : Value()); }
  [[nodiscard]] std::optional<RankBound> rankBound(Expr call, ColumnId result,
                                                   Expr condition) const override {
    const Term& test = termOf(condition);
    if (termOf(call).function != Function::Rank || test.function != Function::Greater ||
        asColumn(test.arguments[1]) != result)
      return std::nullopt;
    const Term& bound = termOf(test.arguments[0]);
    if (bound.function != Function::Constant || bound.value < 2) return std::nullopt;
    return RankBound{*bound.value - 1, true};
  }

  Expr atPreviousTime(Expr predicate) override {
    if (termOf(predicate).function == Function::Now) return call(Function::Before);
    return withArguments(predicate, [&](Expr argument) { return atPreviousTime(argument); });
  }
  Exprs changedWithTime(Expr predicate) override {
    return {call(Function::Differ, {predicate, atPreviousTime(predicate)})};
  }

 private:
  static bool counts(Expr call) {
    return termOf(call).function == Function::Count || termOf(call).function == Function::CountDistinct;
  }

  Expr withArguments(Expr expr, FunctionRef<Expr(Expr)> replace) {
    Term copy = termOf(expr);
    for (Expr& argument : copy.arguments) argument = replace(argument);
    return make(std::move(copy));
  }

  std::deque<Term> terms_;
  ColumnId columns_ = 0;
};

}  // namespace kept::test
