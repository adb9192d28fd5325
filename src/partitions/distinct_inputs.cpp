#include "partitions/distinct_inputs.hpp"

#include <set>
#include <unordered_set>

#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::partitions {
namespace {

constexpr std::size_t kMostInputBytes = std::size_t{256} << 10U;

// As the part numbers them.
std::set<int> attributesRead(const Summary& summary, Oid part) {
  std::set<int> attributes;
  const auto collect = [&](Node* node, int /*depth*/) {
    if (IsA(node, Var))
      attributes.insert(pg::call(
          get_attnum, part, pg::call(get_attname, summary.relation, pg::as<Var>(node)->varattno, false)));
    return true;
  };
  for (const Summary::Value& value : summary.values) pg::walk(value.expression, collect);
  for (const Node* filter : summary.filters) pg::walk(filter, collect);
  return attributes;
}

// Moves on to a row that is not known to equal `last` in these columns. Runs under a guard.
bool nextUnlike(TableScanDesc scan, TupleTableSlot* slot, const std::size_t* columns, std::size_t width,
                const Row* last) {
  const int needed = static_cast<int>(columns[width - 1]) + 1;
  while (table_scan_getnextslot(scan, ForwardScanDirection, slot)) {
    CHECK_FOR_INTERRUPTS();
    slot_getsomeattrs(slot, needed);
    if (last == nullptr) return true;
    for (std::size_t i = 0; i < width; ++i) {
      if (slot->tts_isnull[columns[i]] != last->nulls[i] || slot->tts_values[columns[i]] != last->values[i])
        return true;
    }
  }
  return false;
}

}  // namespace

std::optional<DistinctInputs> distinctInputsOf(const Summary& summary, Oid part) {
  const pg::OpenRelation relation(part, AccessShareLock);
  if (relation->rd_rel->relkind != RELKIND_RELATION || RELATION_IS_OTHER_TEMP(relation.get()))
    return std::nullopt;
  DistinctInputs inputs;
  store::ColumnTypes types;
  std::vector<std::size_t> positions;
  bool by_value = true;
  for (const int attribute : attributesRead(summary, part)) {
    if (attribute <= 0 || pg::call(pg::virtualColumnExpression, relation.get(), attribute) != nullptr)
      return std::nullopt;
    const FormData_pg_attribute* column = TupleDescAttr(relation->rd_att, attribute - 1);
    inputs.columns.push_back(pg::quoteIdentifier(NameStr(column->attname)));
    types.push_back({column->atttypid, column->atttypmod, column->attcollation});
    positions.push_back(attribute - 1);
    by_value = by_value && column->attbyval;
  }
  if (types.empty()) return std::nullopt;
  const auto format = std::make_shared<store::RowFormat>(types);
  inputs.rows = std::make_unique<store::RowBag>(format);

  TupleTableSlot* slot = pg::call(table_slot_create, relation.get(), nullptr);
  TableScanDesc scan = pg::call(table_beginscan, relation.get(), GetActiveSnapshot(), 0, nullptr);
  const pg::Finally end([&] {
    ExecDropSingleTupleTableSlot(slot);
    table_endscan(scan);
  });
  store::RowBuffer buffer(types.size());
  const Row row = buffer.row();
  std::unordered_set<std::string> seen;
  std::string image;
  for (std::size_t bytes = 0; pg::call(nextUnlike, scan, slot, positions.data(), positions.size(),
                                       by_value && bytes > 0 ? &row : nullptr);) {
    buffer.pick({slot->tts_values, slot->tts_isnull}, positions);
    format->encode(row, image);
    if (!seen.insert(image).second) continue;
    if ((bytes += image.size()) > kMostInputBytes) return std::nullopt;
    inputs.rows->add(row, 1);
  }
  return inputs;
}

}  // namespace kept::partitions
