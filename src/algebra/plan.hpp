// A small relational plan over bags of rows. Plans are immutable, and a subplan may have several
// parents. The inputs of one join never have a column in common.
#pragma once

#include <algorithm>
#include <exception>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "algebra/scalars.hpp"

namespace kept::algebra {

struct Plan;
using PlanPtr = std::shared_ptr<const Plan>;
using Plans = std::vector<PlanPtr>;

template <class T>
std::vector<T> concat(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// What the passes, and a view's signature, need to know of any node. If a field that decides the node's rows
// is left out, a view keeps its old rows when DDL changes that field.
struct Properties {
  std::vector<Expr*> expressions{};
  bool passes_columns = false;  // its columns begin with its first input's
  bool stateful = false;        // maintenance stores its output
  Keys groups{};                // within which it works
  Keys order{};
  std::vector<std::int64_t> parameters{};  // all else that its rows rest on
};

inline std::vector<Expr*> placesOf(Exprs& exprs) {
  std::vector<Expr*> places;
  for (Expr& expr : exprs) places.push_back(&expr);
  return places;
}

// A table or materialized view. columns[i] is its attribute number attributes[i].
struct Scan {
  unsigned relation = 0;
  bool with_children = false;  // partitions and inheritance children too
  std::vector<int> attributes{};

  [[nodiscard]] Properties properties() const {
    return {.parameters = concat<std::int64_t>({relation}, {attributes.begin(), attributes.end()})};
  }
};

// Rows that read no column. One row of no columns is what an empty FROM yields.
struct Values {
  std::vector<Exprs> rows{};

  Properties properties() {
    Properties own{.parameters = {std::ssize(rows)}};
    for (Exprs& row : rows) own.expressions = concat(std::move(own.expressions), placesOf(row));
    return own;
  }
};

struct Filter {
  Exprs conditions{};

  Properties properties() { return {placesOf(conditions), true}; }
};

// columns[i] is values[i]. A column that is passed through may keep its id.
struct Project {
  Exprs values{};

  Properties properties() { return {placesOf(values)}; }
};

// Each input row beside each row that a set-returning function yields for it.
// columns: the input's, then the function's, of which the last counts from 1 if `ordinality`.
struct Unnest {
  Expr function{};
  bool ordinality = false;

  Properties properties() {
    return {.expressions = {&function}, .passes_columns = true, .parameters = {ordinality ? 1 : 0}};
  }
};

// columns: the input's, then a comparison with the current time, or a value that the time moves in steps.
// If the predicate has parameters, maintenance adds a second input: their image and they, once each.
struct Clocked {
  Expr predicate{};

  Properties properties() { return {{&predicate}, true}; }
};

// Inputs match the columns by position.
struct UnionAll {
  static Properties properties() { return {}; }
};

// Two inputs, which match the columns by position. keys[i] says how columns[i] is compared.
struct SetOperation {
  enum class Kind { Intersect, Except } kind = Kind::Intersect;
  bool all = false;
  Keys keys{};

  static Properties properties() { return {}; }
};

// An inner join has two or more inputs, the others a left and a right one. The right input is
// lateral if it has free columns that the left provides.
// columns: those of all inputs; for Semi and Anti the left's; for Mark the left's, then a boolean
// that says whether the row has a match. The last pass before maintenance drops the unused ones.
struct Join {
  enum class Kind { Inner, Left, Full, Semi, Anti, Mark } kind = Kind::Inner;
  Exprs conditions{};
  // A left join that is ready for maintenance has a third input, which adds no column: a left row
  // matches it under these conditions exactly when it matches the right input.
  Exprs match_conditions{};
  bool one_match = false;  // the equalities alone tie a left row to at most one row of the last input
  bool is_cutoff = false;  // it only leaves out the rows beyond a Horizon
  // For an input, the conditions that close a cycle: its rows meet the other inputs by the rest.
  using Positions = std::map<std::size_t, std::vector<std::size_t>>;
  Positions only_tested{};

  [[nodiscard]] bool follows(std::size_t input, std::size_t condition) const {
    const auto found = only_tested.find(input);
    return found == only_tested.end() || std::ranges::count(found->second, condition) == 0;
  }

  Properties properties() {
    return {.expressions = concat(placesOf(conditions), placesOf(match_conditions)),
            .parameters = {static_cast<int>(kind)}};
  }
};

// Some of a join's inputs, by their positions.
using InputSet = std::uint64_t;
inline InputSet bitOf(std::size_t input) { return InputSet{1} << input; }

// Planning a wider join for each of its inputs would take minutes.
inline constexpr std::size_t kWidestPlannedJoin = 12;

// GROUP BY, and DISTINCT. columns: the keys' own, then one for each call.
struct Aggregate {
  Keys keys{};
  Exprs calls{};
  bool scalar = false;  // no keys, and one row even from an empty input

  Properties properties() { return {placesOf(calls), false, true, keys, {}, {scalar ? 1 : 0}}; }
};

// An aggregate that running totals can keep: every call is accumulable, over bare columns.
struct Totals : Aggregate {
  static constexpr int kByIndex = -1;  // of the user's
  // For each call, where a group's values can be read in order: an Ordered input, kByIndex, or 0 for nowhere.
  std::vector<int> orders{};

  // If not, an index tells all that it needs, and no row has to be read to build it.
  [[nodiscard]] bool countsRows() const {
    return !scalar || orders.empty() || orders != std::vector(orders.size(), kByIndex);
  }
};

// Totals that only count, stored in runs. The first key is the position of the others' hashes.
struct Counts : Aggregate {
  Properties properties() {
    Properties own = Aggregate::properties();
    own.order = {keys.front()};
    return own;
  }
};

// columns: the input's, then one for each call.
struct Window {
  Keys partition{};
  Keys order{};
  Keys presort{};  // the order that a subquery gave the input; it only breaks ties
  Expr frame{};
  Exprs calls{};

  Properties properties() {
    return {concat({&frame}, placesOf(calls)),
            true,
            true,
            partition,
            concat(order, presort),
            {std::ssize(order)}};
  }
};

// A window whose rows are stored in its order.
struct OrderedWindow : Window {
  static constexpr std::int64_t kNoCap = INT64_MAX;
  Columns identity{};  // a key of the input, if one is known
  // For each call, if it ranks rows: the rank that is stored for any later one, as nothing tells those apart.
  std::vector<std::int64_t> caps{};

  Properties properties() {
    Properties own = Window::properties();
    own.parameters = concat(std::move(own.parameters), caps);
    return own;
  }
};

// LIMIT and OFFSET, within each partition. DISTINCT ON is a limit of 1. With neither, it keeps the planner
// from merging its input with the query around it. Maintenance may add an Ordered input.
struct TopK {
  Keys partition{};
  Keys order{};
  std::optional<std::int64_t> limit{};
  std::int64_t offset = 0;
  bool with_ties = false;
  bool dense = false;     // with ties: the limit counts sets of them
  bool by_index = false;  // one of the user's has each partition's rows in order

  [[nodiscard]] Properties properties() const {
    return {{}, true, true, partition, order, {limit.value_or(-1), offset, with_ties ? 1 : 0, dense ? 1 : 0}};
  }
};

// The rows that a Recursion has found. Its last column is the number of steps that led to each.
struct WorkTable {
  Keys keys{};  // for UNION

  [[nodiscard]] Properties properties() const { return {.stateful = true, .groups = keys}; }
};

// WITH RECURSIVE. The first input derives rows from the second, a WorkTable, which is among its leaves once.
// columns: match those of both by position.
struct Recursion {
  bool all = false;
  Expr query{};  // the CTE as written

  [[nodiscard]] Properties properties() const { return {.parameters = {all ? 1 : 0}}; }
};

// A query that has no change rule. It has no inputs and no free columns.
struct Opaque {
  Expr query{};
  std::string reason{};
  std::vector<Scan> sources{};
  bool reads_clock = false;
  std::vector<int> outputs{};  // columns[i] is the query's output number outputs[i]

  [[nodiscard]] Properties properties() const {
    return {.stateful = true, .parameters = {outputs.begin(), outputs.end()}};
  }
};

// Its input, stored, so that a join can probe it by index.
struct Copy {
  static Properties properties() { return {{}, true, true}; }
};

// Its input, stored in order within each group, with a count for each row.
struct Ordered {
  // How many rows are read at the ends of a group, with their ties. With neither, any row may be.
  struct Ends {
    std::int64_t first_rows = 0;
    std::int64_t last_rows = 0;
    bool dense = false;  // as in TopK

    [[nodiscard]] bool any() const { return first_rows > 0 || last_rows > 0; }
  };
  Keys groups{};
  Keys order{};
  Ends ends{};
  bool built_above = false;  // by the operator that it serves, from rows which that reads anyway

  [[nodiscard]] Properties properties() const {
    return {{}, true, true, groups, order, {ends.first_rows, ends.last_rows, ends.dense ? 1 : 0}};
  }
};

// One row, with the position of a time that the clock has not been before.
struct Horizon {
  Expr now{};  // a position

  Properties properties() { return {.expressions = {&now}, .stateful = true}; }
};

// Its first input, stored to be searched. If that is cut off at a Horizon, this is its second.
// columns: the hashes that are its keys, any position or extent, and then a row or just its primary key.
struct Index {
  enum class Range { None, Position, Extent } range = Range::None;
  Keys keys{};
  unsigned primary_key = 0;  // the constraint
  Keys order{};              // by any position
  std::size_t extent_parts = 0;

  [[nodiscard]] bool isOrdered() const { return range != Range::Extent; }
  [[nodiscard]] Properties properties() const { return {{}, true, true, keys, order, {primary_key}}; }
};

// The rows of its first input, which rules look up in these ways.
struct Indexed {
  struct Path {
    enum class Means {
      None,       // all rows are read
      Planner,    // it finds `index`, on the table or state below
      Bucket,     // `index` is on the time of which one of `equal` is a bucket
      Partition,  // `equal` has the keys of the window below, whose state is in their order
      Counts,     // `equal` has the keys of the Counts below
      OwnIndex,   // with a group for each value of `equal`
      OwnHashes,  // an Index whose position is the hash of `equal`
    } means = Means::None;
    Exprs equal{};         // as in Search::own
    Exprs range{};         // a position, or the two ends of an extent
    bool is_list = false;  // of positions, so a row is in its Index once for each
    int input = 0;         // its Index
    std::string index{};
    std::vector<std::size_t> state_columns{};
    std::vector<int> primary_key{};   // attributes, if the Index has only those
    std::optional<Linear> horizon{};  // as in Search; the Index lacks the rows beyond it

    [[nodiscard]] bool hasOwnIndex() const { return means >= Means::OwnIndex; }
    [[nodiscard]] bool isUnknownToPlanner() const { return means > Means::Planner; }
    [[nodiscard]] bool servesEqualitiesAlone() const {
      return range.empty() || (hasOwnIndex() && !equal.empty() && range.size() == 1 && !horizon && !is_list);
    }
    // Whether all the rows that a search on its position can find are there.
    [[nodiscard]] bool covers(const Search& search) const {
      return !horizon || (search.horizon && search.horizon->rate == horizon->rate &&
                          (search.horizon->offset - horizon->offset) * horizon->rate >= 0);
    }
  };
  std::vector<Path> paths{};

  static Properties properties() { return {{}, true}; }
};

// Its input, stored by the source's key, over a Scan whose feed carries no old rows.
struct OldRowMap {
  Keys key{};

  [[nodiscard]] Properties properties() const { return {{}, true, true, key}; }
};

// Only in the queries that change rules run: the rows stored for the operator with this number.
struct Stored {
  int state = 0;
  bool one_row = false;  // as in Argument

  static Properties properties() { return {}; }
};

// Likewise: the rows of one group of an ordered state, or those whose position is within all of the bounds.
// Counts are one group, and are read in no other way.
// columns: the last few of the state's.
struct Seek {
  int state = 0;
  std::size_t first_column = 0;
  Exprs keys{};
  Exprs lower_bounds{};
  Exprs upper_bounds{};
  std::uint16_t nonzero = 0;  // a bit for each column in which a zero lets it leave the row out

  Properties properties() {
    return {concat(concat(placesOf(keys), placesOf(lower_bounds)), placesOf(upper_bounds))};
  }
};

// Likewise: the change that is passed as this argument.
// columns: the change's, then each row's weight, then a number that tells its rows apart.
struct Argument {
  int position = 0;
  bool one_row = false;  // so that the planner may take its values for constants

  static Properties properties() { return {}; }
};

// Each is a table with its indexes, and takes room in the server's lock table.
inline constexpr std::size_t kMostStates = 512;

// Thrown for a construct that has no operator. The nearest query that stands alone becomes Opaque.
struct NoOperator : std::exception {
  explicit NoOperator(const char* construct) : construct(construct) {}
  [[nodiscard]] const char* what() const noexcept override { return construct; }
  const char* construct;
};

struct Plan {
  std::variant<Scan, Values, Filter, Project, Unnest, Clocked, UnionAll, SetOperation, Join, Aggregate,
               Totals, Window, OrderedWindow, TopK, WorkTable, Recursion, Opaque, Copy, Ordered, Horizon,
               Index, Indexed, OldRowMap, Counts, Stored, Seek, Argument>
      op;
  Plans inputs;
  Columns columns;

  template <class Op>
  [[nodiscard]] const Op* as() const {
    if constexpr (std::is_same_v<Op, Aggregate>) {
      if (const auto* totals = std::get_if<Totals>(&op)) return totals;
      if (const auto* counts = std::get_if<Counts>(&op)) return counts;
    }
    if constexpr (std::is_same_v<Op, Window>) {
      if (const auto* ordered = std::get_if<OrderedWindow>(&op)) return ordered;
    }
    return std::get_if<Op>(&op);
  }
  [[nodiscard]] const PlanPtr& input() const { return inputs.front(); }
};

Properties propertiesOf(const Plan& plan);
inline bool isStateful(const Plan& plan) { return propertiesOf(plan).stateful; }
inline Keys groupKeys(const Plan& plan) { return propertiesOf(plan).groups; }

}  // namespace kept::algebra
