#include "api/explain/index_advice.hpp"

#include <algorithm>

#include "engine/probes.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_am.h"
#include "commands/defrem.h"
}

namespace kept::api {
namespace {

using ColumnNames = std::vector<std::string>;

bool leadsAnIndex(Oid table, const ColumnNames& columns) {
  const pg::OpenRelation relation(table, AccessShareLock);
  for (const Oid oid : pg::each<Oid>(pg::call(RelationGetIndexList, relation.get()))) {
    const pg::CachedRow index(INDEXRELID, oid);
    const AttrNumber first = index.form<FormData_pg_index>()->indkey.values[0];
    if (first <= 0 || !index.form<FormData_pg_index>()->indisvalid || index.attribute(Anum_pg_index_indpred))
      continue;
    if (std::ranges::count(columns, std::string(pg::call(get_attname, table, first, false))) > 0) return true;
  }
  return false;
}

ColumnNames indexableColumns(const algebra::Scan& scan, const std::vector<std::size_t>& positions) {
  ColumnNames names;
  for (const std::size_t position : positions) {
    const auto attribute = static_cast<AttrNumber>(scan.attributes[position]);
    if (OidIsValid(
            pg::call(GetDefaultOpClass, pg::call(get_atttype, scan.relation, attribute), BTREE_AM_OID)))
      names.emplace_back(pg::call(get_attname, scan.relation, attribute, false));
  }
  return names;
}

}  // namespace

std::vector<std::string> missingIndexes(engine::Program& program) {
  std::vector<std::string> statements;
  if (program.circuit() == nullptr) return statements;
  for (const engine::Probe& probe : engine::probesOf(*program.circuit())) {
    const auto* scan = probe.target->as<algebra::Scan>();
    ColumnNames columns = scan != nullptr ? indexableColumns(*scan, probe.positions) : ColumnNames{};
    if (columns.empty()) continue;
    std::vector<Oid> tables = engine::leavesOf(scan->relation, scan->with_children);
    std::erase_if(tables, [&](Oid table) { return leadsAnIndex(table, columns); });
    if (!tables.empty() && pg::call(get_rel_relkind, scan->relation) == RELKIND_PARTITIONED_TABLE)
      tables = {scan->relation};
    std::ranges::transform(columns, columns.begin(), pg::quoteIdentifier);
    for (const Oid table : tables) {
      const std::string statement =
          "CREATE INDEX ON " + pg::qualifiedRelationName(table) + " (" + pg::join(columns) + ");";
      if (std::ranges::count(statements, statement) == 0) statements.push_back(statement);
    }
  }
  return statements;
}

}  // namespace kept::api
