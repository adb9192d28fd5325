#include "catalog/readers.hpp"

#include <set>

#include "catalog/tables/system_table.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_rewrite.h"
}

namespace kept::catalog {
namespace {

std::set<Oid> directReaders(Oid relation) {
  std::set<Oid> rules;  // each has an entry for every column that it reads
  std::set<Oid> readers;
  for (const auto& [catalog, dependent] : dependentsOf(RelationRelationId, relation)) {
    if (catalog == RewriteRelationId && rules.insert(dependent).second)
      readers.insert(relationOfRule(dependent));
  }
  readers.erase(relation);
  return readers;
}

void visitReaders(Oid relation, std::set<Oid>& seen, std::vector<Oid>& last_first) {
  pg::checkStackDepth();
  for (const Oid reader : directReaders(relation)) {
    if (!seen.insert(reader).second) continue;
    visitReaders(reader, seen, last_first);
    if (pg::call(get_rel_relkind, reader) == RELKIND_MATVIEW) last_first.push_back(reader);
  }
}

}  // namespace

void scanCatalog(Oid catalog, Oid index, std::initializer_list<std::pair<int, Oid>> conditions,
                 FunctionRef<void(const void*)> visit) {
  const pg::OpenRelation relation(catalog, AccessShareLock);
  auto* keys = pg::allocate<ScanKeyData>(conditions.size());
  int count = 0;
  for (const auto& [column, value] : conditions)
    pg::call(ScanKeyInit, &keys[count++], column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
  const pg::Held rows(pg::call(systable_beginscan, relation.get(), index, true, nullptr, count, keys),
                      systable_endscan);
  while (HeapTuple row = pg::call(systable_getnext, rows.get())) visit(GETSTRUCT(row));
}

void scanWithTexts(Oid catalog, FunctionRef<void(const void*, TextColumn)> visit) {
  const pg::OpenRelation relation(catalog, AccessShareLock);
  const pg::Held rows(pg::call(systable_beginscan, relation.get(), InvalidOid, false, nullptr, 0, nullptr),
                      systable_endscan);
  while (HeapTuple row = pg::call(systable_getnext, rows.get())) {
    const SystemTable::Entry entry(relation.get(), row);
    visit(GETSTRUCT(row), [&](int number) { return entry.bytes(number - 1).value_or(""); });
  }
}

std::vector<std::pair<Oid, Oid>> dependentsOf(Oid catalog, Oid object) {
  std::vector<std::pair<Oid, Oid>> found;
  const auto add = [&](const void* row) {
    found.emplace_back(pg::as<FormData_pg_depend>(row)->classid, pg::as<FormData_pg_depend>(row)->objid);
  };
  scanCatalog(DependRelationId, DependReferenceIndexId,
              {{Anum_pg_depend_refclassid, catalog}, {Anum_pg_depend_refobjid, object}}, add);
  return found;
}

Oid relationOfRule(Oid rule) {
  Oid relation = InvalidOid;
  scanCatalog(RewriteRelationId, RewriteOidIndexId, {{Anum_pg_rewrite_oid, rule}},
              [&](const void* row) { relation = pg::as<FormData_pg_rewrite>(row)->ev_class; });
  return relation;
}

std::string queryText(Oid view) {
  const std::string text = textOf(pg::guard([&] { return DirectFunctionCall1(pg_get_viewdef, view); }));
  return text.substr(0, text.rfind(';'));
}

std::vector<Oid> constraintsOfDomain(Oid domain) {
  std::vector<Oid> constraints;
  scanCatalog(ConstraintRelationId, ConstraintTypidIndexId, {{Anum_pg_constraint_contypid, domain}},
              [&](const void* row) { constraints.push_back(pg::as<FormData_pg_constraint>(row)->oid); });
  std::ranges::sort(constraints);
  return constraints;
}

std::map<Oid, std::string> labelsOfEnum(Oid type) {
  std::map<Oid, std::string> labels;
  pg::forEachCachedRow(ENUMTYPOIDNAME, type, [&](const void* row) {
    const auto* value = pg::as<FormData_pg_enum>(row);
    labels[value->oid] = NameStr(value->enumlabel);
  });
  return labels;
}

std::vector<Oid> materializedReaders(const std::vector<Oid>& relations) {
  std::set<Oid> seen;
  std::vector<Oid> readers;
  for (const Oid relation : relations) visitReaders(relation, seen, readers);
  std::ranges::reverse(readers);
  return readers;
}

}  // namespace kept::catalog
