// The rows of kept.fields and kept.field_stats.
#include "catalog/columns.hpp"
#include "catalog/declaration/json.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/rights.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/values/printing.hpp"
#include "pg/values/result_set.hpp"
#include "planner/reader_rights.hpp"
#include "query/keys/types.hpp"
#include "stats/fields/expression_text.hpp"
#include "stats/statistics.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

// Each is locked, so that it stays as it is.
void forEachVisibleView(FunctionRef<void(Oid, catalog::Declaration&)> visit) {
  catalog::requireMatchingVersion();
  for (const Oid view : catalog::keptViews()) {
    if (!catalog::maySee(view)) continue;
    pg::call(LockRelationOid, view, AccessShareLock);
    if (auto declaration = catalog::maySee(view) ? catalog::readDeclaration(view) : std::nullopt)
      visit(view, *declaration);
  }
}

const char* kindOf(const catalog::Field& field, const catalog::Fields& fields) {
  if (field.column() != 0) return "column";
  if (!field.collation.empty()) return "collation-bounds";
  return fields.partitionsBy(field.id) ? "partition-value" : "expr-value";
}

void listFields(Oid view, catalog::Fields& fields, const pg::ResultSet& result) {
  const stats::LayoutPtr layout = stats::layoutOf(view);
  fields.addColumns(layout->columns.size());
  for (const catalog::Field& field : fields.list) {
    const stats::ResolvedField* resolved = layout->find(field.id);
    const bool resolves = resolved != nullptr;
    const bool stored = resolves && field.column() != 0;
    const std::string expression = stats::withColumnNames(field.expression, layout->columns);
    const std::string collation = resolves && !field.collation.empty()
                                      ? pg::call(get_collation_name, resolved->type.collation)
                                      : field.collation;
    result.add({ObjectIdGetDatum(view), Int32GetDatum(field.id), catalog::textDatum(kindOf(field, fields)),
                pg::textOrNull(stored ? layout->columns[field.column() - 1].name : ""),
                pg::textOrNull(resolves ? catalog::typeName(resolved->type) : ""),
                pg::textOrNull(stored ? "" : expression), pg::textOrNull(collation)});
  }
}

std::optional<Datum> boundText(const stats::ResolvedField& field, const stats::Bound& bound) {
  if (bound.value.empty()) return std::nullopt;
  return catalog::textDatum(pg::printValue(field.type.type, field.order.valueOf(bound)));
}

void listStatistics(Oid view, const pg::ResultSet& result) {
  const stats::LayoutPtr layout = stats::layoutOf(view);
  std::vector<std::string> versions;
  for (const stats::ResolvedField& field : layout->fields)
    versions.push_back(query::actualCollatorVersion(field.type.collation));
  pg::Arena memory("pg_kept field statistics");
  for (const auto& [name, target] : stats::builtTargets(view, *layout, GetActiveSnapshot())) {
    memory.reset();
    const pg::InContext in_memory(memory);
    const Datum target_name = catalog::jsonbDatum(name);
    for (std::size_t i = 0; i < layout->fields.size(); ++i) {
      const stats::ResolvedField& field = layout->fields[i];
      const stats::FieldStatistics* known = target.of(field);
      const bool bounded = known != nullptr && known->nulls < target.rows;
      result.add({ObjectIdGetDatum(view), target_name, Int32GetDatum(field.field.id),
                  bounded ? boundText(field, known->lower) : std::nullopt,
                  bounded ? boundText(field, known->upper) : std::nullopt,
                  known != nullptr ? std::optional(Int64GetDatum(known->nulls)) : std::nullopt,
                  Int64GetDatum(target.rows), pg::textOrNull(known != nullptr ? versions[i] : "")});
    }
  }
}

}  // namespace
}  // namespace kept::api

using namespace kept;

KEPT_FUNCTION(kept_field_list) {
  const pg::ResultSet result(fcinfo);
  api::forEachVisibleView([&](Oid view, catalog::Declaration& declaration) {
    api::listFields(view, declaration.fields, result);
  });
  return 0;
}

KEPT_FUNCTION(kept_field_statistics) {
  const pg::ResultSet result(fcinfo);
  api::forEachVisibleView([&](Oid view, catalog::Declaration& /*declaration*/) {
    if (planner::maySeeValues(view)) api::listStatistics(view, result);
  });
  return 0;
}
