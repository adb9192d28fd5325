// Whether a row has a match changes far less often than the rows that it matches. Where the join is
// on equalities, the distinct values of the right side are stored: their change is then empty unless
// a value's first row came or its last row went, and no match is ever counted. With one inequality
// beside them, a row has a match exactly if the greatest or least value matches it, so only that is stored.
// With one `<>`, it has a match if there are several values, or if the only one is not its own.
#include "algebra/passes/passes.hpp"
#include "algebra/search.hpp"

namespace kept::algebra {
namespace {

struct Matcher {
  PlanPtr plan;
  Exprs conditions;
  bool unique;  // by its equalities
};

// Has each condition on the right side read one value of it, from a column.
class MatchValues : Builder {
 public:
  MatchValues(const PlanPtr& right, Scalars& scalars)
      : Builder(scalars), right_(right), columns_(setOf(right->columns)) {}

  Matcher matcher(const Exprs& written, Catalog& catalog) {
    Exprs conditions = written;
    bool takes_all = true;
    for (std::size_t i = 0; i < conditions.size(); ++i)
      takes_all = (!readsRight(conditions[i]) || takeValue(conditions[i], i)) && takes_all;
    const PlanPtr rows = makePlan(Project{values_}, {right_}, value_columns_);
    const bool is_unique = catalog.isUnique(rows, columnsOf(equal_));
    if (!takes_all || (other_ && !is_unique && hasUsersIndex(*rows, catalog))) {
      const PlanPtr copy = project(right_, references(right_->columns));
      return {copy, substitute(written, renaming(right_->columns, copy->columns)),
              is_unique && is_one_to_one_};
    }
    if (is_unique) return {rows, conditions, is_one_to_one_};
    if (other_) return anyOther(rows, conditions, catalog);
    if (!extreme_) return {distinct(rows, equal_), conditions, is_one_to_one_};
    const PlanPtr known = whereNotNull(rows, scalars.reference(extreme_->column));
    return {makePlan(TopK{equal_, {*extreme_}, 1}, {known}, rows->columns), conditions, is_one_to_one_};
  }

 private:
  bool readsRight(Expr expr) { return intersects(scalars.columnsOf(expr), columns_); }

  // Such as an order's lines. To count their values would store the table twice more.
  bool hasUsersIndex(const Plan& rows, Catalog& catalog) {
    Lookup lookup{.equal = searchesOn(equal_, scalars)};
    Exprs operands;
    for (const Search& search : lookup.equal) operands.push_back(search.operand);
    lookup.leaf = leafOf(rows, operands, scalars);
    if (lookup.leaf == nullptr || !lookup.leaf->as<Scan>() || operands.empty()) return false;
    for (std::size_t i = 0; i < operands.size(); ++i)
      std::tie(lookup.equal[i].operand, lookup.equal[i].strict) = std::pair(operands[i], true);
    std::vector<std::size_t> unused;
    return !catalog.indexFor(lookup, unused).empty();
  }

  // One row for each group, whose value is null if the group has several.
  Matcher anyOther(const PlanPtr& rows, Exprs conditions, Catalog& catalog) {
    const Columns keys = columnsOf(equal_);
    const Expr value = scalars.reference(other_->value.column);
    const Columns columns = concat(keys, {other_->value.column});
    PlanPtr values = select(whereNotNull(rows, value), columns);
    if (!catalog.isUnique(rows, columns)) values = distinct(values, concat(equal_, {other_->value}));
    const PlanPtr first = makePlan(TopK{equal_, {other_->value}, 1}, {values}, values->columns);
    const ColumnId counted = scalars.newColumn(scalars.boolean(true));
    const Columns all = concat(values->columns, {counted});
    const PlanPtr both =
        makePlan(UnionAll{},
                 {padWithNulls(extend(select(values, keys), {counted}, {scalars.boolean(true)}), all),
                  padWithNulls(first, all)},
                 all);
    const Aggregate summary{equal_, {scalars.count(scalars.reference(counted)), scalars.anyOf(value)}};
    const Columns results = newColumns(summary.calls);
    const Expr only = scalars.choose(
        scalars.compute(Arithmetic::Greater, scalars.reference(results[0]), scalars.integer(1)),
        scalars.nullLike(results[1]), scalars.reference(results[1]));
    Expr& differs = conditions[other_->condition];
    differs = scalars.choose(scalars.isNull(value), scalars.negate(scalars.isNull(other_->own)), differs);
    return {makePlan(Project{concat(references(keys), {only})},
                     {makePlan(summary, {both}, concat(keys, results))}, values->columns),
            conditions, is_one_to_one_};
  }

  bool takeValue(Expr& condition, std::size_t position) {
    const bool first = !extreme_ && !other_;
    const auto inequality = first ? scalars.asInequality(condition) : std::nullopt;
    const auto denied = first ? scalars.deniedEquality(condition) : std::nullopt;
    auto sides = inequality ? inequality->sides : scalars.asEquality(denied.value_or(condition));
    if (!sides || readsRight(sides->left) == readsRight(sides->right)) return false;
    const bool is_left = readsRight(sides->left);
    Expr& value = is_left ? sides->left : sides->right;
    if (!within(scalars.columnsOf(value), columns_)) return false;
    values_.push_back(value);
    is_one_to_one_ = is_one_to_one_ && sides->is_one_to_one;
    const Key key = scalars.groupingKey(value_columns_.emplace_back(scalars.newColumn(value)));
    if (inequality) {
      extreme_ = is_left == inequality->left_is_smaller ? key : scalars.reversed(key);
    } else if (denied) {
      other_ = {key, is_left ? sides->right : sides->left, position};
    } else {
      equal_.push_back(key);
    }
    value = scalars.reference(key.column);
    condition = denied ? scalars.negate(scalars.withOperands(*denied, *sides))
                       : scalars.withOperands(condition, *sides);
    return true;
  }

  const PlanPtr& right_;
  ColumnSet columns_;
  Exprs values_;
  Columns value_columns_;
  Keys equal_;
  bool is_one_to_one_ = true;  // as each equality is
  std::optional<Key> extreme_;
  struct Denial {
    Key value;
    Expr own;  // the left side's
    std::size_t condition;
  };
  std::optional<Denial> other_;
};

}  // namespace

PlanPtr addMatchers(const PlanPtr& plan, Scalars& scalars, Catalog& catalog) {
  return transform(plan, [&](const PlanPtr& node) {
    const auto* op = node->as<Join>();
    if (!op || op->kind == Join::Kind::Inner) return node;
    const Matcher matcher = MatchValues(node->inputs[1], scalars).matcher(op->conditions, catalog);
    if (op->kind != Join::Kind::Left)
      return makePlan(Join{op->kind, matcher.conditions, {}, matcher.unique}, {node->input(), matcher.plan},
                      node->columns);
    return makePlan(Join{op->kind, op->conditions, matcher.conditions, matcher.unique},
                    concat(node->inputs, {matcher.plan}), node->columns);
  });
}

}  // namespace kept::algebra
