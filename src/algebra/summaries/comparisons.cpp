// In `CASE WHEN x > (SELECT avg(x) ...)` a new average changes every row of the join, and few of the CASE. So
// a summary is followed up the plan. Where it is only ever compared, each comparison becomes a mark join with
// that one value, whose rule reads just the rows between the old value and the new. The first join is left
// with no column that changes.
//
// The plan is walked twice. The first walk finds the summaries that are shown or computed with.
#include <set>

#include "algebra/bounds.hpp"
#include "algebra/passes/passes.hpp"
#include "algebra/summaries/summary.hpp"
#include "algebra/traits.hpp"

namespace kept::algebra {
namespace {

using Kind = Join::Kind;

// Each is carried through every operator above it, so the earliest of more are taken as shown.
constexpr std::size_t kMostSummaries = 16;

// A plan that may have more columns than it had, for the links to read.
struct Followed {
  PlanPtr plan{};
  std::vector<Summary> summaries{};
};

struct Findings {
  std::set<const Plan*> shown;
  std::set<const Plan*> unserved;  // compared in a way that no index serves
  int inequalities = 0;
};

class ComparisonJoiner : Builder {
 public:
  ComparisonJoiner(const PlanPtr& root, Scalars& scalars, Catalog& catalog)
      : Builder(scalars), root_(root), catalog_(catalog), traits_(traitsOf(root, scalars)) {}

  // Null if there is nothing to do.
  PlanPtr rewrite(const ColumnSet& of_every_row) {
    walk();
    for (const Plan* origin : found_.shown) {
      if (intersects(setOf(origin->columns), of_every_row)) catalog_.noteFullRead(kWindowOfEveryRow);
    }
    for (const Plan* origin : found_.unserved) {
      if (!found_.shown.contains(origin))
        catalog_.noteFullRead("a comparison with a subquery's result that no index can serve");
    }
    if (!joins_any_) return nullptr;
    surveying_ = false;
    earlier_ = std::exchange(found_, {});
    earlier_.shown.merge(earlier_.unserved);
    const PlanPtr result = walk();
    return joins_any_ ? pruneColumns(result, scalars, Joins::KeepColumns) : nullptr;
  }

 private:
  PlanPtr walk() {
    joins_any_ = false;
    std::unordered_map<const Plan*, Followed> done;
    const PlanPtr result = rebuild(root_, [&](const PlanPtr& old, const Plans& narrow) {
      std::vector<Followed> inputs;
      for (const PlanPtr& input : old->inputs) inputs.push_back(done.at(input.get()));
      Followed& own = done[old.get()] = follow(old, std::move(inputs), narrow);
      std::erase_if(own.summaries, [](const Summary& summary) { return summary.values.empty(); });
      for (; own.summaries.size() > kMostSummaries; own.summaries.erase(own.summaries.begin()))
        found_.shown.insert(own.summaries.front().origin);
      return select(own.plan, old->columns);
    });
    noteShown(done.at(root_.get()), setOf(root_->columns));
    return result;
  }

  Followed follow(const PlanPtr& old, std::vector<Followed> inputs, const Plans& narrow) {
    if (old->as<Join>()) return joined(*old, std::move(inputs), narrow);
    if (std::ranges::all_of(inputs, [](const Followed& input) { return input.summaries.empty(); }))
      return {withSameColumns(old, narrow)};
    Followed& rows = inputs.front();
    if (const auto* op = old->as<Filter>()) return filtered(std::move(rows), op->conditions);
    if (old->as<Project>()) return projected(*old, std::move(rows));
    if (old->as<Aggregate>() || old->as<Window>()) {
      const Plan op = withExpressions(*old, [&](Expr expr) { return withoutTests(expr, rows); });
      noteShown(rows, reads(op));
      noteShown(rows, setOf(op.columns));
      return {withInputs(op, {rows.plan})};
    }
    if (old->as<Clocked>() || old->as<Unnest>()) {
      noteShown(rows, reads(*old));
      return {withInputs(*old, {rows.plan}), rows.summaries};
    }
    for (const Followed& input : inputs) noteShown(input, setOf(input.plan->columns));
    return {makePlan(old->op, narrow, old->columns)};
  }

  static std::vector<Summary> readIn(const Followed& rows, const ColumnSet& read) {
    std::vector<Summary> summaries;
    for (const Summary& summary : rows.summaries) {
      if (summary.decidesAny(read)) summaries.push_back(summary);
    }
    return summaries;
  }

  void noteShown(const Followed& rows, const ColumnSet& read) {
    for (const Summary& summary : readIn(rows, read)) found_.shown.insert(summary.origin);
  }

  // The join's input on that side, if it gives one row to many of the other's.
  std::optional<Summary> summaryIn(const Plan& plan, std::size_t side, const PlanPtr& rows) {
    const PlanPtr& origin = plan.inputs[side];
    const PlanPtr& other = plan.inputs[1 - side];
    if (earlier_.shown.contains(origin.get()) || !traits_.at(origin.get()).changes ||
        traits_.at(other.get()).bounded)
      return std::nullopt;
    const Join& op = *plan.as<Join>();
    Summary summary{origin.get(), rows, {}, op.kind == Kind::Left && !alwaysOneRow(*origin)};
    Columns keys;
    Columns other_keys;
    const ColumnSet own_columns = setOf(origin->columns);
    const ColumnSet other_columns = setOf(other->columns);
    for (const Expr condition : op.conditions) {
      auto sides = scalars.asEquality(condition);
      if (sides && !within(scalars.columnsOf(sides->left), other_columns))
        std::swap(sides->left, sides->right);
      const ColumnId key = sides ? scalars.asColumn(sides->right).value_or(0) : 0;
      if (!own_columns.contains(key) || !within(scalars.columnsOf(sides->left), other_columns)) continue;
      summary.links.push_back(condition);
      keys.push_back(key);
      if (const auto column = scalars.asColumn(sides->left)) other_keys.push_back(*column);
    }
    if (op.kind == Kind::Left &&
        (summary.links.size() < op.conditions.size() || (!summary.padded && !keys.empty())))
      return std::nullopt;
    if (!alwaysOneRow(*origin) &&
        !(keys.empty() ? asOneRow(origin, summary) : isOfGroups(origin, keys, other, other_keys)))
      return std::nullopt;
    for (std::size_t i = 0; i < origin->columns.size(); ++i) {
      if (std::ranges::count(keys, origin->columns[i]) == 0)
        summary.values[origin->columns[i]] = scalars.reference(summary.rows->columns[i]);
    }
    return summary;
  }

  bool isOfGroups(const PlanPtr& rows, const Columns& keys, const PlanPtr& other, const Columns& other_keys) {
    return summarizes(*rows) && catalog_.isUnique(rows, keys) && !catalog_.isUnique(other, other_keys);
  }

  // At most one row, as from a table of settings, is made exactly one.
  bool asOneRow(const PlanPtr& origin, Summary& summary) {
    if (!catalog_.isUnique(origin, {}) || readsWorkTable(origin)) return false;
    Aggregate only{.scalar = true};
    for (const Expr value : references(origin->columns)) only.calls.push_back(scalars.anyOf(value));
    summary.rows = makePlan(only, {summary.rows}, newColumns(only.calls));
    summary.padded = false;
    summary.is_rebuilt = true;
    return true;
  }

  Followed joined(const Plan& plan, std::vector<Followed> inputs, const Plans& narrow) {
    const Join& op = *plan.as<Join>();
    const bool inner = op.kind == Kind::Inner;
    Followed rows;
    Plans plans;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      plans.push_back(inputs[i].plan);
      const bool may_summarize = inputs.size() == 2 && (inner || (op.kind == Kind::Left && i == 1));
      const auto summary = may_summarize ? summaryIn(plan, i, narrow[i]) : std::nullopt;
      if (summary || (!inner && i > 0)) {
        noteShown(inputs[i], setOf(plans.back()->columns));
        inputs[i].summaries = summary ? std::vector{*summary} : std::vector<Summary>();
      }
      rows.summaries = concat(std::move(rows.summaries), inputs[i].summaries);
    }
    // Links read the columns of a summary's rows, which the join has too. So those get others.
    for (Summary& summary : rows.summaries) summary = renamed(summary);
    Join remaining = op;
    Exprs tests;
    std::erase_if(remaining.conditions, [&](Expr condition) {
      const bool compares = !readIn(rows, scalars.columnsOf(condition)).empty();
      if (compares && inner) tests.push_back(condition);
      if (compares && !inner) noteShown(rows, scalars.columnsOf(condition));
      return compares && inner;
    });
    rows.plan = withInputs({remaining, plan.inputs, plan.columns}, plans);
    return filtered(std::move(rows), tests);
  }

  Summary renamed(Summary summary) {
    const Columns before = summary.rows->columns;
    summary.rows = project(summary.rows, references(before));
    const Substitution names = renaming(before, summary.rows->columns);
    summary.links = substitute(summary.links, names);
    for (auto& value : summary.values) value.second = scalars.substitute(value.second, names);
    return summary;
  }

  Followed projected(const Plan& plan, Followed rows) {
    Project op = *plan.as<Project>();
    Columns columns = plan.columns;
    std::vector<Summary> summaries = rows.summaries;
    for (Summary& summary : summaries) summary.values.clear();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const ColumnSet read = scalars.columnsOf(op.values[i]);
      const auto sole = std::ranges::find_if(rows.summaries, [&](const Summary& summary) {
        return !read.empty() &&
               std::ranges::all_of(read, [&](ColumnId column) { return summary.values.contains(column); });
      });
      if (sole != rows.summaries.end() && sole->decidesAny(columnsOutsideTests(op.values[i], scalars))) {
        summaries[sole - rows.summaries.begin()].values[columns[i]] =
            scalars.substitute(op.values[i], sole->values);
      } else {
        op.values[i] = withoutTests(op.values[i], rows);
        noteShown(rows, scalars.columnsOf(op.values[i]));
      }
    }
    for (Summary& summary : summaries) {
      for (const ColumnId column : reads(summary.links)) {
        if (summary.values.empty() || setOf(summary.rows->columns).contains(column)) continue;
        const auto is_it = [&](Expr value) { return scalars.asColumn(value) == column; };
        const auto at = std::ranges::find_if(op.values, is_it) - op.values.begin();
        if (at == std::ssize(columns))
          columns.push_back(scalars.newColumn(op.values.emplace_back(scalars.reference(column))));
        summary.links = substitute(summary.links, renaming({column}, {columns[at]}));
      }
    }
    return {makePlan(std::move(op), {rows.plan}, std::move(columns)), summaries};
  }

  // The other conditions go first, as they may be what makes a comparison safe.
  Followed filtered(Followed rows, Exprs conditions) {
    Exprs tests;
    std::erase_if(conditions, [&](Expr condition) {
      const bool compares = !readIn(rows, scalars.columnsOf(condition)).empty();
      if (compares) tests.push_back(condition);
      return compares;
    });
    rows.plan = filter(rows.plan, conditions);
    for (Expr condition : tests) {
      const auto comparison = comparisonIn(condition, rows);
      // Arithmetic with a summary may be safe only under another test of that.
      const bool is_safe = comparison && (comparison->is_plain || tests.size() == 1 ||
                                          !(comparison->may_fail || comparison->divides));
      if (is_safe && scalars.asInequality(condition) && !joinServes(*comparison)) {
        rows.plan = match(Kind::Semi, rows.plan, *comparison, comparison->bound.values, 0);
        continue;
      }
      // The join takes a single test for its own condition, and the last pass judges that.
      if (!isOneTest(condition) || (!is_safe && comparison && !comparison->may_fail))
        condition = withoutTests(condition, rows);
      rows.plan = filter(rows.plan, {condition});
    }
    return rows;
  }

  bool isOneTest(Expr condition) {
    bool whole = false;
    scalars.replaceTests(condition, [&](Expr test) {
      whole = whole || scalars.same(test, condition);
      return Expr();
    });
    return whole;
  }

  // A test of one value of the row. It is null exactly if that is, or one of the bound's values.
  struct Comparison {
    Expr test;
    Expr own;
    SummaryValues bound;
    Columns operands;       // which stand in the test for the bound's values
    bool is_plain;          // one side is `own`, and the other the only operand
    Exprs safe_values{};    // those of the bound, with null for a divisor of zero
    bool divides = false;   // so that they differ
    bool may_fail = false;  // even with those
  };

  std::optional<Comparison> comparisonIn(Expr written, const Followed& rows) {
    if (!scalars.asComparison(written)) return std::nullopt;
    const std::vector<Summary> parts = readIn(rows, scalars.columnsOf(written));
    const ColumnSet decided = decidedBy(parts);
    Exprs values;
    Columns operands;
    const auto operand_for = [&](Expr value) {
      return scalars.reference(operands.emplace_back(scalars.newColumn(values.emplace_back(value))));
    };
    const Expr test = scalars.replaceOperands(written, decided, [&](Expr value) {
      // No one join has the groups of two summaries, so the test must take arithmetic that may fail.
      if (parts.size() < 2 || parts.front().links.empty() || !sidesMayFail(value, scalars))
        return operand_for(value);
      Substitution columns;
      for (const ColumnId column : scalars.columnsOf(value))
        columns[column] = operand_for(scalars.reference(column));
      return scalars.substitute(value, columns);
    });
    ColumnSet others = scalars.columnsOf(test);
    for (const ColumnId operand : operands) others.erase(operand);
    Exprs own;
    scalars.replaceOperands(test, others, [&](Expr value) { return own.emplace_back(value); });
    const auto bound =
        own.size() == 1 && !intersects(others, decided) ? valuesOf(values, parts, scalars) : std::nullopt;
    if (!bound) return std::nullopt;

    const Equality sides = scalars.asComparison(test).value();
    const bool is_plain = sameSet(concat(own, references(operands)), {sides.left, sides.right});
    if (!is_plain && !hasThresholds(test, operands, scalars)) return std::nullopt;
    found_.inequalities += scalars.asEquality(test) ? 0 : 1;
    Comparison result{test, own.front(), *bound, operands, is_plain};
    Substitution safe;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      safe[operands[i]] = scalars.asDivisor(test, operands[i], values[i]);
      result.safe_values.push_back(scalars.asDivisor(test, operands[i], bound->values[i]));
      result.divides = result.divides || !scalars.same(safe[operands[i]], values[i]);
    }
    result.may_fail = sidesMayFail(is_plain ? test : scalars.substitute(test, safe), scalars);
    return result;
  }

  // An inner join's rule can move one bound by itself, if that is a plain one.
  bool joinServes(const Comparison& comparison) {
    const ColumnSet read = reads(comparison.bound.values);
    if (earlier_.inequalities != 1 || !comparison.is_plain || read.size() != 1 ||
        comparison.bound.summary.is_rebuilt)
      return false;
    const Expr test =
        scalars.substitute(comparison.test, {{comparison.operands.front(), comparison.bound.values.front()}});
    return hasThresholds(test, {*read.begin()}, scalars);
  }

  // The summary's keys and then the values, in new columns, and the links to those.
  std::pair<PlanPtr, Exprs> keyed(const Summary& summary, const Exprs& values) {
    joins_any_ = true;
    const Columns keys = keysOf(summary, scalars);
    const PlanPtr rows = project(summary.rows, concat(references(keys), values));
    return {rows, substitute(summary.links, renaming(keys, rows->columns))};
  }

  PlanPtr match(Kind kind, const PlanPtr& plan, const Comparison& comparison, const Exprs& bounds,
                ColumnId mark) {
    const auto [rows, links] = keyed(comparison.bound.summary, bounds);
    const Columns values(rows->columns.end() - std::ssize(comparison.operands), rows->columns.end());
    const Expr test = scalars.substitute(comparison.test, renaming(comparison.operands, values));
    return join(kind, {plan, rows}, concat(links, {test}), mark);
  }

  // Computed before the join, so that a change which leaves them as they were ends there.
  Exprs flags(PlanPtr& plan, const Summary& summary, const Exprs& values) {
    const auto [rows, links] = keyed(summary, values);
    plan = join(Kind::Left, {plan, rows}, links);
    return references({rows->columns.end() - std::ssize(values), rows->columns.end()});
  }

  // Only while a divisor is zero do the bound's values reach the rows, whose test then fails as written.
  Expr marked(PlanPtr& plan, const Comparison& comparison) {
    const ColumnId mark = scalars.newColumn(scalars.boolean(true));
    plan = match(Kind::Mark, plan, comparison, comparison.safe_values, mark);
    Exprs values{scalars.negate(anyIsNull(comparison.safe_values))};
    for (std::size_t i = 0; comparison.divides && i < comparison.operands.size(); ++i) {
      values.push_back(scalars.choose(values.front(), scalars.nullLike(comparison.operands[i]),
                                      comparison.bound.values[i]));
    }
    values = flags(plan, comparison.bound.summary, values);
    Substitution as_written;
    for (std::size_t i = 1; i < values.size(); ++i) as_written[comparison.operands[i - 1]] = values[i];
    const Expr unknown = scalars.nullLike(mark);
    const Expr otherwise = comparison.divides ? scalars.substitute(comparison.test, as_written) : unknown;
    return scalars.choose(scalars.isNull(comparison.own), unknown,
                          scalars.choose(values.front(), scalars.reference(mark), otherwise));
  }

  // A join makes its test for every row. Only the first is sure to be made for all in the query as written.
  Expr withoutTests(Expr expr, Followed& rows) {
    if (readIn(rows, scalars.columnsOf(expr)).empty()) return expr;
    bool first = true;
    return scalars.replaceTests(expr, [&](Expr test) {
      const bool guarded = !std::exchange(first, false);
      const std::vector<Summary> summaries = readIn(rows, scalars.columnsOf(test));
      if (summaries.empty()) return Expr();
      if (const auto bound = valuesOf({test}, summaries, scalars))
        return flags(rows.plan, bound->summary, bound->values).front();
      const auto comparison = comparisonIn(test, rows);
      if (comparison && !(guarded && comparison->may_fail)) return marked(rows.plan, *comparison);
      for (const Summary& summary : summaries)
        (summary.links.empty() ? found_.unserved : found_.shown).insert(summary.origin);
      return surveying_ ? scalars.boolean(true) : Expr();  // so that it does not count as shown
    });
  }

  const PlanPtr& root_;
  Catalog& catalog_;
  std::unordered_map<const Plan*, Traits> traits_;
  Findings found_;
  Findings earlier_;
  bool surveying_ = true;  // the first walk, whose plan is thrown away
  bool joins_any_ = false;
};

}  // namespace

PlanPtr joinComparisons(const PlanPtr& plan, Scalars& scalars, Catalog& catalog,
                        const ColumnSet& of_every_row) {
  if (std::ranges::none_of(nodesOf(plan), [](const Plan* node) { return node->as<Join>(); })) return plan;
  // The conditions of ON and WHERE still stand above their join.
  const auto parents = parentCounts(plan);
  const PlanPtr linked = rebuild(plan, [&](const PlanPtr& old, Plans inputs) {
    const auto* op = old->as<Filter>() ? inputs.front()->as<Join>() : nullptr;
    if (op != nullptr && op->kind == Kind::Inner && parents.at(old->input().get()) == 1 &&
        std::ranges::any_of(inputs.front()->inputs, [](const PlanPtr& input) { return summarizes(*input); }))
      return join(Kind::Inner, inputs.front()->inputs, concat(op->conditions, old->as<Filter>()->conditions));
    return withChangedInputs(old, std::move(inputs));
  });
  const PlanPtr result = ComparisonJoiner(linked, scalars, catalog).rewrite(of_every_row);
  return result ? result : plan;
}

}  // namespace kept::algebra
