#include "store/state/operator_state.hpp"

#include <set>

#include "algebra/build.hpp"
#include "row/row_bag.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

namespace kept::store {

StateLayout::StateLayout(const algebra::Plan& plan, const query::Expressions& expressions)
    : format(std::make_shared<RowFormat>(expressions.typesOf(plan.columns))),
      keys(algebra::groupKeys(plan), expressions) {
  for (const algebra::Key& key : algebra::groupKeys(plan))
    key_positions.push_back(algebra::positionOf(plan.columns, key.column));
  const auto* op = plan.as<algebra::Totals>();
  if (op == nullptr) return;

  scalar = op->scalar;
  const algebra::Columns& input = plan.input()->columns;
  for (const algebra::Key& key : op->keys)
    input_key_positions.push_back(algebra::positionOf(input, key.column));
  for (const algebra::Expr call : op->calls) {
    const algebra::ColumnSet argument = expressions.columnsOf(call);
    const query::Accumulation accumulation = query::accumulationOf(call).value();
    argument_positions.push_back(
        argument.empty() ? std::nullopt : std::optional(algebra::positionOf(input, *argument.begin())));
    const Oid argument_type =
        argument.empty() ? InvalidOid : pg::call(getBaseType, expressions.typeOf(*argument.begin()).type);
    FmgrInfo* precedes =
        OidIsValid(accumulation.order) ? functionInfo(pg::call(get_opcode, accumulation.order)) : nullptr;
    calls.push_back({accumulation, argument_type, format->value(op->keys.size() + calls.size()), precedes});
  }
}

OperatorState::OperatorState(const StateLayout& layout, Oid relation, Oid hash_index)
    : layout_(layout),
      table_(relation, WalVisibility::Hidden, layout.format.get()),
      hash_index_(hash_index) {}

void OperatorState::setHashes(Row row, RowBuffer& stored) {
  RowBuffer key(layout_.keys.size());
  key.pick(row, layout_.key_positions);
  const RowFormat& format = *layout_.format;
  stored.pick(row, format.allColumns());
  stored.set(format.width(), Int64GetDatum(layout_.keys.hash(key.row())), false);
  stored.set(format.width() + 1, UInt64GetDatum(format.hash(row, format.allColumns())), false);
  stored.set(format.width() + 2, 0, true);
}

void OperatorState::insert(Row row, Weight copies, FunctionRef<void(Row)> store) {
  RowBuffer stored(layout_.format->width() + kHiddenColumns);
  setHashes(row, stored);
  for (; copies > 0; --copies) store(stored.row());
}

void OperatorState::apply(delta::Change& change) {
  if (change.size() == 0) return;
  const RowFormat& format = *layout_.format;
  RowBuffer wanted(format.width() + kHiddenColumns);
  change.forEach([&](Row row, Weight weight) {
    if (weight > 0) return insert(row, weight, [&](Row stored) { table_.insert(stored); });
    setHashes(row, wanted);
    table_.lookup(hash_index_, {&wanted.values[format.width()], &wanted.nulls[format.width()]}, 2,
                  [&](Row stored, RowId id) {
                    if (!format.same(stored, row, format.allColumns())) return true;
                    table_.erase(id);
                    return ++weight < 0;
                  });
    if (weight < 0) raiseMissingRow(RelationGetRelid(table_.relation()));
  });
  pg::seeOwnWrites();
}

void OperatorState::findGroup(Row key, std::int64_t hash, Table::Visitor visit) {
  const Datum value = Int64GetDatum(hash);
  const bool null = false;
  RowBuffer stored_key(layout_.keys.size());
  table_.lookup(hash_index_, {&value, &null}, 1, [&](Row stored, RowId id) {
    stored_key.pick(stored, layout_.key_positions);
    return !layout_.keys.equal(stored_key.row(), key) || visit(stored, id);
  });
}

void OperatorState::visitGroups(delta::Change& keys, FunctionRef<void(Row, RowId)> visit) {
  std::set<std::pair<std::uint32_t, std::uint16_t>> visited;  // two images may name one group
  keys.forEach([&](Row key, Weight /*weight*/) {
    bool first = !layout_.keys.exact();
    findGroup(key, layout_.keys.hash(key), [&](Row stored, RowId id) {
      if (std::exchange(first, false) && !visited.emplace(id.block, id.offset).second) return false;
      visit(stored, id);
      return true;
    });
  });
}

void OperatorState::readGroups(delta::Change& keys, Sink sink) {
  visitGroups(keys, [&](Row stored, RowId /*id*/) { sink(stored, 1); });
}

void OperatorState::eraseGroups(delta::Change& keys, Sink erased) {
  visitGroups(keys, [&](Row stored, RowId id) {
    erased(stored, 1);
    table_.erase(id);
  });
  pg::seeOwnWrites();
}

void OperatorState::replace(delta::Producer rows, delta::Change* difference) {
  if (difference == nullptr && table_.neverWritten()) {
    table_.load([&](FunctionRef<void(Row)> store) {
      rows([&](Row row, Weight weight) { insert(row, weight, store); });
    });
    return pg::seeOwnWrites();
  }
  RowBag own(layout_.format);
  delta::Change& change = difference != nullptr ? *difference : own;
  table_.scan([&](Row stored, RowId /*id*/) {
    change.add(stored, -1);
    return true;
  });
  rows(change);
  apply(change);
}

void OperatorState::clear() {
  table_.scan([&](Row /*stored*/, RowId id) {
    table_.erase(id);
    return true;
  });
  empty_ = true;
  pg::seeOwnWrites();
}

}  // namespace kept::store
