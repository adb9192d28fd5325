#include "store/state/layout.hpp"

#include "algebra/build.hpp"
#include "pg/compat/collations.hpp"
#include "pg/values/builtins.hpp"
#include "query/search/positions.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/sortsupport.h"
}

namespace kept::store {
namespace {

SortSupportData* newSortSupport(Oid collation, bool nulls_first) {
  auto* support = pg::allocate<SortSupportData>();
  support->ssup_cxt = CurrentMemoryContext;
  support->ssup_collation = collation;
  support->ssup_nulls_first = nulls_first;
  return support;
}

// Counts are in one order, so that their groups can share a run.
algebra::Keys storedGroupsOf(const algebra::Plan& plan) {
  return plan.as<algebra::Counts>() ? algebra::Keys() : algebra::groupKeys(plan);
}

bool isPlain(Oid type) { return query::hasPositions(type) && pg::call(get_typbyval, type); }

void chooseRank(StateLayout::SortKey& key, Oid order) {
  using enum StateLayout::Rank;
  const Oid collation = key.support->ssup_collation;
  if (query::hasPositions(key.type)) {
    key.rank = isPlain(key.type) ? Plain : Position;
  } else if ((key.type == TEXTOID || key.type == VARCHAROID) && pg::isBuiltIn(order) &&
             pg::sortsByBytes(collation)) {
    key.rank = Prefix;
  } else {
    key.abbreviation = newSortSupport(collation, key.nulls_first);
    key.abbreviation->abbreviate = true;
    pg::call(PrepareSortSupportFromOrderingOp, order, key.abbreviation);
    if (key.abbreviation->abbrev_converter != nullptr &&
        key.abbreviation->comparator == ssup_datum_unsigned_cmp)
      key.rank = Abbreviation;
  }
}

}  // namespace

StateLayout::StateLayout(const algebra::Plan& plan, query::Expressions& expressions)
    : plan(plan),
      format(std::make_shared<RowFormat>(expressions.typesOf(plan.columns))),
      stored(format->types()),
      keys(storedGroupsOf(plan), expressions),
      hashed(format->allColumns()) {
  for (const algebra::Key& key : storedGroupsOf(plan))
    key_positions.push_back(algebra::positionOf(plan.columns, key.column));
  if (const auto* op = plan.as<algebra::Totals>()) addTotals(*op, expressions);
  if (isOrdered()) addOrder();
  const auto* top = plan.as<algebra::TopK>();
  one_row_in_group =
      (plan.as<algebra::Aggregate>() && !isOrdered()) || (top && top->limit == 1 && !top->with_ties);
  if (one_row_in_group) hashed.clear();
}

void StateLayout::addTotals(const algebra::Totals& op, query::Expressions& expressions) {
  scalar = op.scalar;
  const algebra::Columns& input = plan.input()->columns;
  input_format.emplace(expressions.typesOf(input));
  for (const algebra::Key& key : op.keys)
    input_key_positions.push_back(algebra::positionOf(input, key.column));
  for (const algebra::Expr expr : op.calls) {
    const algebra::Accumulable how = expressions.asAccumulable(expr).value();
    CallInfo call{query::accumulationOf(expr).value(), format->value(op.keys.size() + calls.size())};
    for (const algebra::Expr argument : how.arguments) {
      const algebra::ColumnId column = expressions.asColumn(argument).value();
      call.arguments.push_back(algebra::positionOf(input, column));
      call.argument_type = pg::call(getBaseType, expressions.typeOf(column).type);
    }
    call.is_stored_in_order = !op.orders.empty() && op.orders[calls.size()] > 0;
    call.descending = how.descending;
    call.counts_rows = op.countsRows();
    call.element_type = pg::call(get_element_type, format->types()[op.keys.size() + calls.size()].type);
    call.order =
        how.kind == algebra::Accumulable::Kind::Percentile ? how.order.order : call.accumulation.order;
    call.plain = OidIsValid(call.order) && pg::isBuiltIn(call.order) && isPlain(call.argument_type);
    call.support = newSortSupport(call.accumulation.collation, false);
    calls.push_back(std::move(call));
  }
}

void StateLayout::addOrder() {
  const algebra::Keys sort_keys = algebra::propertiesOf(plan).order;
  peer_keys = isWindow() ? plan.as<algebra::Window>()->order.size() : sort_keys.size();
  if (isWindow()) hashed.resize(plan.input()->columns.size());  // so that new results need no index entry
  if (const auto* op = plan.as<algebra::Counts>()) hashed.resize(op->keys.size());
  if (const auto* op = plan.as<algebra::Ordered>()) ends = op->ends;
  stored.push_back({INT8OID});
  for (const algebra::Key& key : sort_keys) {
    const std::size_t position = algebra::positionOf(plan.columns, key.column);
    SortSupportData* support = newSortSupport(format->types()[position].collation, key.nulls_first);
    pg::call(PrepareSortSupportFromOrderingOp, key.order, support);
    const Oid type = pg::call(getBaseType, format->types()[position].type);
    order.push_back({position, position, support->ssup_reverse, key.nulls_first, support, type});
    chooseRank(order.back(), key.order);
    if (ranked_keys + 1 == order.size() && order.back().rank != Rank::None) ++ranked_keys;
    has_plain_keys = has_plain_keys && order.back().rank == Rank::Plain;
    if (pg::call(get_typlen, format->types()[position].type) > 0) continue;
    if (!std::exchange(has_long_keys, true)) stored.push_back({BOOLOID});
    order.back().indexed = stored.size();
    stored.push_back(format->types()[position]);
  }
  const auto holds_rows = [&](std::size_t column) { return format->value(column).holdsRows(); };
  has_runs = !isWindow() && has_plain_keys && std::ranges::none_of(format->allColumns(), holds_rows);
}

void StateLayout::create(Oid view, int number) const {
  constexpr std::size_t kMostSmallTotals = 16;
  const bool has_large_totals = calls.size() > kMostSmallTotals || !std::ranges::all_of(calls, isSmall);
  const Oid state = createState(view, number, stored, has_runs || has_large_totals);
  const IndexColumn group_hash{stored.size()};
  const IndexColumn row_hash{stored.size() + 1};
  if (isWindow()) addStateIndex(state, "rows", "btree", {row_hash});
  if (!isOrdered()) addStateIndex(state, "rows", "btree", {group_hash, row_hash});
  if (isOrdered()) {
    std::vector<IndexColumn> columns{group_hash};
    if (has_long_keys) columns.push_back({format->width() + 1});
    for (const SortKey& key : order) columns.push_back({key.indexed, key.descending, key.nulls_first});
    columns.push_back(isWindow() ? IndexColumn{format->width()} : row_hash);
    addStateIndex(state, "order", "btree", columns);
  }
  if (const auto* index = plan.as<algebra::Index>(); index != nullptr && !isOrdered()) {
    std::vector<IndexColumn> columns;
    for (std::size_t at = keys.size(); at < keys.size() + index->extent_parts; ++at)
      columns.push_back({.position = at, .is_span = stored[at].type != BOXOID});
    addStateIndex(state, "range", "gist", columns);
  }
}

}  // namespace kept::store
