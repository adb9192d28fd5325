#include "catalog/declaration/declaration.hpp"

#include "catalog/declaration/label.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_seclabel.h"
#include "catalog/pg_statistic.h"
#include "commands/seclabel.h"
}

namespace kept::catalog {
namespace {

// Whoever writes a label invalidates its view's relcache entry.
pg::RelationCache<std::optional<Declaration>> declarations;

bool isMaterializedView(Oid relation) { return pg::call(get_rel_relkind, relation) == RELKIND_MATVIEW; }

const char* labelOf(Oid view) {
  const ObjectAddress address{RelationRelationId, view, 0};
  return pg::call(GetSecurityLabel, &address, kLabelProvider);
}

// With no lock on the view, a rename or a drop can commit between reading the label and the columns.
std::optional<Declaration> load(Oid view) {
  for (const char* label = labelOf(view); label != nullptr;) {
    const Columns columns = columnsOf(view);
    pg::call(AcceptInvalidationMessages);
    const char* before = std::exchange(label, labelOf(view));
    if (label != nullptr && std::strcmp(label, before) == 0 && columns == columnsOf(view))
      return decodeLabel(label, view, columns);
  }
  return std::nullopt;
}

void markNotNull(Oid view, const std::vector<int>& not_null) {
  const pg::OpenRelation attributes(AttributeRelationId, RowExclusiveLock);
  for (AttrNumber number = 1; HeapTuple tuple = pg::call(SearchSysCacheCopyAttNum, view, number); ++number) {
    auto* attribute = pg::as<FormData_pg_attribute>(GETSTRUCT(tuple));
    if (attribute->attnotnull == includes(not_null, number)) continue;
    attribute->attnotnull = !attribute->attnotnull;
    pg::call(CatalogTupleUpdate, attributes.get(), &tuple->t_self, tuple);
  }
}

std::vector<Oid> labelledRelations(char kind, const char* mentioning) {
  std::vector<Oid> relations;
  forEachLabel(RelationRelationId, [&](Oid relation, std::string_view label) {
    if (mentioning != nullptr && label.find(mentioning) == std::string_view::npos) return;
    if (pg::call(get_rel_relkind, relation) == kind) relations.push_back(relation);
  });
  std::ranges::sort(relations);
  return relations;
}

}  // namespace

bool isKept(Oid relation) { return isMaterializedView(relation) && labelOf(relation) != nullptr; }

std::optional<Declaration> readDeclaration(Oid view) {
  if (!isMaterializedView(view)) return std::nullopt;
  if (HistoricSnapshotActive()) return load(view);
  return declarations.get(view, [&] { return load(view); });
}

Declaration requireDeclaration(Oid view) {
  if (auto declaration = readDeclaration(view)) return *std::move(declaration);
  pg::raise({ERRCODE_WRONG_OBJECT_TYPE, pg::quotedRelationName(view) + " is not a kept view", "",
             "A materialized view is kept when it has a kept.* option."});
}

void writeDeclaration(Oid view, const std::optional<Declaration>& declaration) {
  const ObjectAddress address{RelationRelationId, view, 0};
  const char* label = declaration ? pg::copyText(encodeLabel(*declaration, columnsOf(view))) : nullptr;
  pg::call(SetSecurityLabel, &address, kLabelProvider, label);
  // A plan from before the extension was made does not hide the view's statistics.
  if (declaration && declaration->security_invoker)
    pg::call(CacheInvalidateRelcacheByRelid, StatisticRelationId);
  markNotNull(view, declaration ? declaration->not_null : std::vector<int>{});
  pg::call(CacheInvalidateRelcacheByRelid, view);
  pg::call(CommandCounterIncrement);
}

void notePopulated(Oid view, bool populated) {
  Declaration declaration = requireDeclaration(view);
  if (std::exchange(declaration.populated, populated) != populated) writeDeclaration(view, declaration);
}

std::vector<Oid> keptViews(const char* mentioning) { return labelledRelations(RELKIND_MATVIEW, mentioning); }

void forEachLabel(Oid catalog, FunctionRef<void(Oid, std::string_view)> visit) {
  const pg::OpenRelation labels(SecLabelRelationId, AccessShareLock);
  SysScanDesc scan = pg::call(systable_beginscan, labels.get(), InvalidOid, false, nullptr, 0, nullptr);
  const pg::Finally end([&] { systable_endscan(scan); });
  while (HeapTuple tuple = pg::call(systable_getnext, scan)) {
    auto* label = pg::as<FormData_pg_seclabel>(GETSTRUCT(tuple));
    if (label->classoid != catalog || label->objsubid != 0) continue;
    const auto field = [&](int column) {
      bool null = false;
      return pg::guard(
          [&] { return TextDatumGetCString(heap_getattr(tuple, column, labels->rd_att, &null)); });
    };
    if (strcmp(field(Anum_pg_seclabel_provider), kLabelProvider) == 0)
      visit(label->objoid, field(Anum_pg_seclabel_label));
  }
}

}  // namespace kept::catalog
