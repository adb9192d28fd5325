// Expressions as the algebra sees them: opaque handles, with facts and constructors supplied from
// outside. PostgreSQL supplies them in query/, and the unit tests supply their own.
#pragma once

#include <boost/container/flat_map.hpp>
#include <boost/container/flat_set.hpp>
#include <cstdint>
#include <optional>
#include <vector>

#include "algebra/function_ref.hpp"

namespace kept::algebra {

// Unique within a plan, so that an expression means the same wherever it is moved. A column that
// an expression reads and no input provides belongs to an enclosing lateral join: it is "free".
using ColumnId = int;
using Columns = std::vector<ColumnId>;
using ColumnSet = boost::container::flat_set<ColumnId>;

struct Expr {
  const void* handle = nullptr;
  explicit operator bool() const { return handle != nullptr; }
};
using Exprs = std::vector<Expr>;
using Substitution = boost::container::flat_map<ColumnId, Expr>;

// A column to group or sort by, under the column's own collation.
struct Key {
  ColumnId column = 0;
  unsigned equality = 0;  // an operator; none compares stored images
  unsigned order = 0;     // an operator; none if the type can only be hashed
  bool nulls_first = false;
  bool hashable = false;

  // As a domain's values are, beside their image: no query compares them.
  [[nodiscard]] bool isCarried() const { return equality == 0; }
};
using Keys = std::vector<Key>;

struct Equality {
  Expr left;
  Expr right;
  // If not, two values of one side can equal one of the other, as times with no zone do where clocks change.
  bool is_one_to_one = true;
};

struct Inequality {
  Equality sides;  // as written
  bool left_is_smaller = false;
  bool strict = true;  // false of equal values
};

enum class Arithmetic { Subtract, Multiply, Divide, Least, Equal, Greater };

// An aggregate call whose result can follow from its arguments' changes, without its group being read.
struct Accumulable {
  enum class Kind { Total, AnyValue, Extreme, Percentile, Mode } kind = Kind::Total;
  Exprs arguments{};              // null where a FILTER rejects the row; none for a plain count(*)
  std::optional<Key> distinct{};  // how DISTINCT compares; its column is not set
  Key order{};                    // in which the last three kinds take the values; likewise
  bool descending = false;        // Extreme and Percentile, whose `order` always ascends
  bool is_count = false;
};

struct Linear {
  double rate = 1;
  double offset = 0;
};

// A condition as an index sees it. Every row that passes has `own` equal to, at least or at most `other`.
// Those are hashes for Equal and else positions, so the converse need not hold. For `x = ANY (array)` the
// array's side is a list of distinct positions: `own` is Among the other's, or Contains `other`.
struct Search {
  enum class Kind { Equal, Among, Contains, AtLeast, AtMost, Other } kind = Kind::Other;
  Expr own{};             // reads the rows that are sought
  Expr other{};           // reads none of their columns
  bool indexable = true;  // if not, `own` is the operand, which only an index of the user's can serve
  bool strict = true;     // no row passes whose `own` is null
  Expr operand{};         // as written
  unsigned op = 0;
  unsigned collation = 0;
  Expr value{};             // what the operand is compared with
  std::uint64_t scale = 0;  // the same for two times, two numbers, or two values of a type and collation
  // Where `other` follows the time: this function of the position of any earlier time bounds `own` too, from
  // below if it rises and else from above.
  std::optional<Linear> horizon{};
  std::optional<Expr> key_value{};  // if the operand should be a key's `groupValue`, what that key must be
  // The difference that the condition bounds. NaN passes a lower bound on it, whatever `own` is.
  Expr difference{};
  bool lets_nan_pass = false;

  [[nodiscard]] bool hasList() const { return kind == Kind::Among || kind == Kind::Contains; }
};
using Searches = std::vector<Search>;

// The rows whose position is not beyond a function of the horizon, as in Search::horizon.
struct Cutoff {
  Expr position{};
  Linear bound{};
};

// How far from a row a window call looks, in one direction: as far as any of these say.
struct Reach {
  std::int64_t rows = 0;
  std::int64_t groups = -1;  // of peers, beyond the row's own
  double distance = -1;      // between positions of the first sort key
  bool all = false;
  bool last_row = false;  // of the partition
};

struct Frame {
  // A call that counts from its partition's start goes on from the result that is stored for an earlier row.
  enum class Resume { No, ByArgument, Number, Rank } resume = Resume::No;
  Reach before{};
  Reach after{};
  bool of_first_row = false;  // every row of a partition has the result that its first row has alone
  bool of_group = false;      // an aggregate whose value is made of all of its rows
};

struct RankBound {
  std::int64_t limit = 0;
  bool with_ties = false;
  bool dense = false;  // the limit counts groups of peers
};

// Conditions that exclude each other.
struct Crossings {
  Exprs ranges{};    // that an index can serve
  Expr rest{};       // which none can
  Expr rest_gate{};  // reads only parameters, and is true wherever `rest` is

  [[nodiscard]] Exprs all() const {
    Exprs conditions = ranges;
    conditions.push_back(rest);
    return conditions;
  }
};

class Scalars {
 public:
  virtual ~Scalars() = default;

  virtual ColumnId newColumn(Expr like) = 0;
  [[nodiscard]] virtual Columns referencesIn(Expr expr) const = 0;  // a column as often as it is named
  [[nodiscard]] ColumnSet columnsOf(Expr expr) const {
    const Columns all = referencesIn(expr);
    return {all.begin(), all.end()};
  }
  [[nodiscard]] virtual std::optional<ColumnId> asColumn(Expr expr) const = 0;
  [[nodiscard]] virtual bool same(Expr left, Expr right) const = 0;
  virtual Expr substitute(Expr expr, const Substitution& replacements) = 0;

  virtual Expr reference(ColumnId column) = 0;
  virtual Expr nullLike(ColumnId column) = 0;
  virtual Expr boolean(bool value) = 0;
  virtual Expr integer(std::int64_t value) = 0;
  virtual Expr compute(Arithmetic op, Expr left, Expr right) = 0;  // on integers
  virtual Expr negate(Expr condition) = 0;
  virtual Expr isNull(Expr value) = 0;
  virtual Expr choose(Expr condition, Expr then, Expr otherwise) = 0;
  virtual Expr equalAs(const Key& key, ColumnId other) = 0;
  virtual Expr series(Expr count) = 0;  // an Unnest function that yields that many rows

  // Bytes that are equal exactly when the columns' stored values are, nulls included.
  virtual Expr image(const Columns& columns) = 0;
  virtual Key imageKey(ColumnId image) = 0;

  // A value that is never null, and equal for two rows exactly if the key puts them in one group.
  virtual std::optional<Expr> groupValue(const Key& key) = 0;

  // Replaces the outermost conditions that are not made of other conditions, in the order of their
  // evaluation. `replace` gives none for one that stays. Of `a <> b` it sees `a = b`.
  virtual Expr replaceTests(Expr expr, FunctionRef<Expr(Expr)> replace) = 0;
  // Replaces the largest operands that read some of these columns and no other, among operators and
  // functions.
  virtual Expr replaceOperands(Expr expr, const ColumnSet& columns, FunctionRef<Expr(Expr)> replace) = 0;
  [[nodiscard]] virtual bool mayFail(Expr value) const = 0;  // other than by overflow
  // The value of one of the expression's columns, but null where it is zero, if that column is a divisor.
  virtual Expr asDivisor(Expr expr, ColumnId column, Expr value) = 0;
  // The operands of a built-in =, <>, <, <=, > or >=, which is null exactly when one of them is.
  [[nodiscard]] virtual std::optional<Equality> asComparison(Expr expr) const = 0;
  // An equality, never true of nulls, under which each side can be grouped: see groupingKey.
  [[nodiscard]] virtual std::optional<Equality> asEquality(Expr expr) const = 0;

  // Likewise for a comparison by each side's own order.
  [[nodiscard]] virtual std::optional<Inequality> asInequality(Expr expr) const = 0;
  [[nodiscard]] virtual Exprs armsOf(
      Expr condition) const = 0;  // of an OR; anything else is its own only arm
  // The equality that the condition denies, as `a <> b` does.
  virtual std::optional<Expr> deniedEquality(Expr condition) = 0;
  // `value IS NULL OR` the opposite of a comparison, if that has one.
  virtual std::optional<Expr> nullOrFails(Expr value, Expr comparison) = 0;
  // Whether the condition is never true while all of these columns are null.
  [[nodiscard]] virtual bool rejectsNulls(Expr condition, const ColumnSet& columns) const = 0;
  // For a comparison with some columns, its bounds, conditions on the rows for which it differs from that
  // with their `earlier` values, if none is null. They exclude each other, and an index on one value serves
  // all. None for any other condition.
  virtual Exprs betweenBounds(Expr comparison, const Substitution& earlier) = 0;
  virtual Expr withOperands(Expr comparison, const Equality& operands) = 0;
  virtual Key groupingKey(ColumnId column) = 0;  // by the type's default equality
  virtual Key reversed(const Key& key) = 0;
  [[nodiscard]] virtual bool isIndexable(const Key& key, Expr value) const = 0;  // by a btree, in that order

  // What the condition says of rows that have the columns `own`. A position never falls as its value
  // rises.
  virtual Searches searchesOf(Expr condition, const ColumnSet& own) = 0;
  // If an equality's operand is a bucket of a time, as an hour is, a search for a range of that time.
  virtual std::optional<Search> rangeOfBucket(const Search& equality) = 0;
  // A condition that holds for the rows of an equality. For a bucket, it is on that range.
  virtual Expr indexCondition(const Search& equality) = 0;
  virtual Expr groupHash(const Exprs& keys) = 0;
  virtual Expr hashPosition(const Exprs& keys) = 0;  // of hashes, and never null
  virtual Expr positionsIn(Expr list) = 0;           // an Unnest function
  virtual Expr inOrder(Expr low, Expr high) = 0;     // of two positions
  virtual Expr linear(Expr position, Linear function) = 0;
  virtual Expr timePosition() = 0;
  // For a comparison with the time in which both sides read the row, and which so has no search.
  virtual std::optional<Cutoff> cutoffOfOwnDays(Expr condition) = 0;
  // Whether an index holds a position only in a way that every lookup reads. None if it never does.
  virtual std::optional<Expr> isTooLong(Expr position) = 0;
  virtual Exprs extent(const Exprs& keys, Expr low, Expr high) = 0;  // in one part or more
  virtual Expr overlap(Expr extent, Expr other) = 0;                 // of one part

  virtual Expr sum(Expr integer) = 0;  // an aggregate call; zero rows give null
  virtual Expr count(Expr value) = 0;
  virtual Expr countRows() = 0;
  virtual Expr anyOf(Expr value) = 0;  // the aggregate that gives one of its values
  virtual std::optional<Accumulable> asAccumulable(Expr call) = 0;
  virtual Expr callOver(Expr call, const Columns& arguments) = 0;  // without FILTER and DISTINCT
  virtual std::optional<Expr> overNoRows(Expr call) = 0;           // the call's result for an empty group

  // The bound, if the call numbers or ranks rows and the condition bounds its result from above.
  [[nodiscard]] virtual std::optional<RankBound> rankBound(Expr call, ColumnId result,
                                                           Expr condition) const = 0;

  // If the expression only compares a column of integers with constants, the greatest of those.
  [[nodiscard]] virtual std::optional<std::int64_t> greatestCompared(Expr expr, ColumnId column) const = 0;

  // A window's frames, of which the one has all rows up to the current one, and calls over that.
  virtual Expr runningFrame() = 0;
  virtual Expr lead(Expr value, std::int64_t rows) = 0;
  virtual std::optional<Expr> asRunning(
      Expr aggregate) = 0;  // if that can go on from the row before, exactly

  virtual Frame frameOf(Expr call, Expr frames, const Keys& order) = 0;
  // The accumulable aggregate call that gives a window call's result, if its frame is the whole partition.
  virtual std::optional<Expr> overPartition(Expr call, Expr frames, const Keys& order) = 0;
  // For Resume::ByArgument: the call over a slice whose rows have a `place`. Those at 0 and before it come
  // before the rows that are wanted, and hold in `stored` the result of the row at 0.
  virtual Expr resumed(Expr call, Expr frames, ColumnId place, ColumnId stored) = 0;

  // The rest are for what a Clocked computes, which is a condition or else a value that moves in steps.
  [[nodiscard]] virtual bool isCondition(Expr predicate) const = 0;
  // Whether it can change only at steps of the time that all rows share.
  [[nodiscard]] virtual bool movesInSteps(Expr predicate) const = 0;
  // The predicate as it stood at the previous batch's time.
  virtual Expr atPreviousTime(Expr predicate) = 0;
  // The same predicate, which adds a row's interval to the time in two steps: what `replace` gives for its
  // months and days, and then the rest. Where that gives nothing, the interval stays whole.
  virtual Expr withDaysApart(Expr predicate, FunctionRef<Expr(Expr)> replace) = 0;
  // The columns, such as a time zone, that the predicate computes its bound from.
  virtual Columns timeParameters(Expr predicate) = 0;
  // The rows for which its value has changed since then. The parameters are read from `values`.
  virtual Crossings changedWithTime(Expr predicate, const Substitution& values) = 0;
};

}  // namespace kept::algebra
