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
  // Aggregate and window calls. Running totals cannot keep Product.
  Sum,
  Count,
  CountDistinct,
  Min,
  Median,
  Product,
  Rank,
  DenseRank,
};

// The frame of a window's aggregates, as the value of its `frame`. It excludes the rows whose order among
// their ties would matter.
enum class Frames { Partition, UpToPeers, NeighbouringPeers };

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
  [[nodiscard]] Columns referencesIn(Expr expr) const override {
    if (const auto column = asColumn(expr)) return {*column};
    Columns columns;
    for (const Expr argument : termOf(expr).arguments) columns = concat(columns, referencesIn(argument));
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
  std::optional<Expr> groupValue(const Key& key) override { return image({key.column}); }
  Expr replaceTests(Expr expr, FunctionRef<Expr(Expr)> replace) override {
    if (!asComparison(expr))
      return withArguments(expr, [&](Expr part) { return replaceTests(part, replace); });
    const Expr replacement = replace(expr);
    return replacement ? replacement : expr;
  }
  Expr replaceOperands(Expr expr, const ColumnSet& columns, FunctionRef<Expr(Expr)> replace) override {
    if (!columnsOf(expr).empty() && within(columnsOf(expr), columns)) return replace(expr);
    return withArguments(expr, [&](Expr part) { return replaceOperands(part, columns, replace); });
  }
  std::optional<Expr> deniedEquality(Expr condition) override {
    const Term& term = termOf(condition);
    const bool denies = term.function == Function::Subtract && same(term.arguments[0], integer(1)) &&
                        asEquality(term.arguments[1]);
    return denies ? std::optional(term.arguments[1]) : std::nullopt;
  }
  Expr asDivisor(Expr /*expr*/, ColumnId /*column*/, Expr value) override { return value; }
  [[nodiscard]] bool mayFail(Expr /*value*/) const override { return false; }
  [[nodiscard]] std::optional<Equality> asComparison(Expr expr) const override {
    const auto inequality = asInequality(expr);
    return inequality ? inequality->sides : asEquality(expr);
  }
  Key groupingKey(ColumnId column) override { return {column, 1, 1}; }
  Key reversed(const Key& key) override { return {key.column, 1, 3 - key.order}; }
  [[nodiscard]] bool isIndexable(const Key& /*key*/, Expr /*value*/) const override { return indexable; }

  // A value is its own hash and position.
  Searches searchesOf(Expr condition, const ColumnSet& own) override {
    const Term& term = termOf(condition);
    if (term.function != Function::Equal && term.function != Function::Greater) return {};
    for (const int side : {0, 1}) {
      const Expr value = term.arguments[side];
      const Expr other = term.arguments[1 - side];
      if (columnsOf(value).empty() || !within(columnsOf(value), own) || intersects(columnsOf(other), own))
        continue;
      using enum Search::Kind;
      return {{term.function == Function::Equal ? Equal
               : side == 0                      ? AtLeast
                                                : AtMost,
               value, other, true, true, value, 0, 0, other}};
    }
    return {};
  }

  [[nodiscard]] Exprs armsOf(Expr condition) const override { return {condition}; }
  [[nodiscard]] std::optional<std::int64_t> greatestCompared(Expr /*expr*/,
                                                             ColumnId /*column*/) const override {
    return std::nullopt;
  }
  std::optional<Search> rangeOfBucket(const Search& /*equality*/) override { return std::nullopt; }
  Expr indexCondition(const Search& /*equality*/) override {
    throw std::logic_error("no value here is a bucket");
  }
  Expr groupHash(const Exprs& keys) override { return call(Function::Image, keys); }
  Expr hashPosition(const Exprs& keys) override { return groupHash(keys); }
  Expr positionsIn(Expr /*list*/) override { throw std::logic_error("no search here has a list"); }
  Expr inOrder(Expr low, Expr high) override { return negate(call(Function::Greater, {low, high})); }
  Expr linear(Expr /*position*/, Linear /*function*/) override {
    throw std::logic_error("no search here has a horizon");
  }
  std::optional<Cutoff> cutoffOfOwnDays(Expr /*condition*/) override { return std::nullopt; }
  std::optional<Expr> isTooLong(Expr /*position*/) override { return std::nullopt; }
  Expr timePosition() override { throw std::logic_error("no search here has a horizon"); }
  Exprs extent(const Exprs& keys, Expr /*low*/, Expr /*high*/) override { return {groupHash(keys)}; }
  Expr overlap(Expr extent, Expr other) override { return call(Function::Equal, {extent, other}); }

  [[nodiscard]] std::optional<Equality> asEquality(Expr expr) const override {
    const Term& term = termOf(expr);
    if (term.function != Function::Equal) return std::nullopt;
    return Equality{term.arguments[0], term.arguments[1]};
  }
  [[nodiscard]] std::optional<Inequality> asInequality(Expr expr) const override {
    const Term& term = termOf(expr);
    if (term.function != Function::Greater) return std::nullopt;
    return Inequality{{term.arguments[0], term.arguments[1]}, false};
  }
  [[nodiscard]] bool rejectsNulls(Expr condition, const ColumnSet& columns) const override {
    const Term& term = termOf(condition);
    if (const auto column = asColumn(condition)) return columns.contains(*column);
    return term.function >= Function::Subtract && term.function <= Function::Greater &&
           (rejectsNulls(term.arguments[0], columns) || rejectsNulls(term.arguments[1], columns));
  }
  Exprs betweenBounds(Expr comparison, const Substitution& earlier) override {
    if (termOf(comparison).function != Function::Greater) return {};
    const auto is_bound = [&](ColumnId column) { return earlier.contains(column); };
    if (std::ranges::all_of(referencesIn(comparison), is_bound) || !isStrict(comparison)) return {};
    return {call(Function::Differ, {comparison, substitute(comparison, earlier)})};
  }
  [[nodiscard]] bool isStrict(Expr value) const {
    const Term& term = termOf(value);
    const bool is_arithmetic = term.function == Function::Subtract || term.function == Function::Multiply ||
                               term.function == Function::Greater;
    return term.value ||
           (is_arithmetic && std::ranges::all_of(term.arguments, [&](Expr each) { return isStrict(each); }));
  }
  std::optional<Expr> nullOrFails(Expr /*value*/, Expr /*comparison*/) override { return std::nullopt; }
  Expr runningFrame() override { throw std::logic_error("no comparison here has an opposite"); }
  Expr lead(Expr /*value*/, std::int64_t /*rows*/) override { return runningFrame(); }
  std::optional<Expr> asRunning(Expr /*aggregate*/) override { return std::nullopt; }
  Expr withOperands(Expr comparison, const Equality& operands) override {
    return call(termOf(comparison).function, {operands.left, operands.right});
  }

  Expr sum(Expr integer) override { return call(Function::Sum, {integer}); }
  Expr count(Expr value) override { return call(Function::Count, {value}); }
  Expr countRows() override { return call(Function::Count); }
  Expr anyOf(Expr value) override { return call(Function::Sum, {value}); }  // of the one that a group has

  std::optional<Accumulable> asAccumulable(Expr call) override {
    const Term& term = termOf(call);
    if (term.function == Function::Product) return std::nullopt;
    using enum Accumulable::Kind;
    return Accumulable{
        term.function == Function::Min      ? Extreme
        : term.function == Function::Median ? Percentile
                                            : Total,
        term.arguments,
        term.function == Function::CountDistinct ? std::optional(groupingKey(0)) : std::nullopt,
        groupingKey(0),
        false,
        term.function == Function::Count};
  }

  Expr callOver(Expr original, const Columns& arguments) override {
    return call(counts(original) ? Function::Count : termOf(original).function, {reference(arguments.at(0))});
  }

  Frame frameOf(Expr call, Expr frames, const Keys& /*order*/) override {
    const Function function = termOf(call).function;
    const auto kind = static_cast<Frames>(*termOf(frames).value);
    if (function == Function::Rank) return {Frame::Resume::Rank};
    if (function == Function::DenseRank) return {Frame::Resume::Number};
    if (kind == Frames::NeighbouringPeers) return {Frame::Resume::No, {.groups = 1}, {.groups = 1}};
    if (kind == Frames::UpToPeers && (function == Function::Sum || function == Function::Min))
      return {Frame::Resume::ByArgument, {.groups = 0}, {.groups = 0}};
    return {Frame::Resume::No, {.all = true}, {.all = true}};
  }

  std::optional<Expr> overPartition(Expr call, Expr frames, const Keys& order) override {
    return frameOf(call, frames, order).before.all &&
                   static_cast<Frames>(*termOf(frames).value) == Frames::Partition && asAccumulable(call)
               ? std::optional(call)
               : std::nullopt;
  }

  Expr resumed(Expr original, Expr /*frames*/, ColumnId place, ColumnId stored) override {
    const Expr carried =
        choose(call(Function::Equal, {reference(place), integer(0)}), reference(stored), constant({}));
    return call(termOf(original).function, {choose(call(Function::Greater, {reference(place), integer(0)}),
                                                   termOf(original).arguments[0], carried)});
  }
  std::optional<Expr> overNoRows(Expr call) override { return constant(counts(call) ? Value(0) : Value()); }
  [[nodiscard]] std::optional<RankBound> rankBound(Expr call, ColumnId result,
                                                   Expr condition) const override {
    const Term& test = termOf(condition);
    const bool dense = termOf(call).function == Function::DenseRank;
    if ((termOf(call).function != Function::Rank && !dense) || test.function != Function::Greater ||
        asColumn(test.arguments[1]) != result)
      return std::nullopt;
    const Term& bound = termOf(test.arguments[0]);
    if (bound.function != Function::Constant || bound.value < 2) return std::nullopt;
    return RankBound{*bound.value - 1, true, dense};
  }

  Expr atPreviousTime(Expr predicate) override {
    if (termOf(predicate).function == Function::Now) return call(Function::Before);
    return withArguments(predicate, [&](Expr argument) { return atPreviousTime(argument); });
  }
  [[nodiscard]] bool isCondition(Expr /*predicate*/) const override { return true; }
  [[nodiscard]] bool movesInSteps(Expr /*predicate*/) const override { return false; }
  Expr withDaysApart(Expr predicate, FunctionRef<Expr(Expr)> /*replace*/) override { return predicate; }
  Columns timeParameters(Expr /*predicate*/) override { return {}; }

  Crossings changedWithTime(Expr predicate, const Substitution& /*values*/) override {
    return {{}, call(Function::Differ, {predicate, atPreviousTime(predicate)}), boolean(true)};
  }

  bool indexable = true;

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
