#include "catalog/declaration/declaration.hpp"

#include <unordered_map>

#include "catalog/declaration/label.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_seclabel.h"
#include "catalog/pg_statistic.h"
#include "commands/seclabel.h"
}

namespace kept::catalog {
namespace {

// What labels said, until their view's relcache entry is invalidated, as every writer does.
std::unordered_map<Oid, std::optional<Declaration>> cache;
std::uint64_t invalidations = 0;

void forget(Datum /*unused*/, Oid relation) noexcept {
  ++invalidations;
  if (OidIsValid(relation)) {
    cache.erase(relation);
  } else {
    cache.clear();
  }
}

void watchInvalidations() {
  static bool watching = false;
  if (!watching) pg::call(CacheRegisterRelcacheCallback, forget, Datum{0});
  watching = true;
}

bool isMaterializedView(Oid relation) { return pg::call(get_rel_relkind, relation) == RELKIND_MATVIEW; }

const char* labelOf(Oid view) {
  const ObjectAddress address{RelationRelationId, view, 0};
  return pg::call(GetSecurityLabel, &address, kLabelProvider);
}

std::optional<Declaration> load(Oid view) {
  const char* label = labelOf(view);
  if (label == nullptr) return std::nullopt;
  try {
    return decodeLabel(label, view);
  } catch (const pg::Error&) {
    // With no lock on the view, a rename or a drop can commit between reading the label and the
    // columns. Decoding holds no resource when it raises, so it can be tried again.
    pg::call(AcceptInvalidationMessages);
    label = labelOf(view);
    return label != nullptr ? std::optional(decodeLabel(label, view)) : std::nullopt;
  }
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
  if (const auto known = cache.find(view); known != cache.end()) return known->second;
  watchInvalidations();
  const std::uint64_t before = invalidations;
  std::optional<Declaration> declaration = load(view);
  if (invalidations == before) cache.emplace(view, declaration);
  return declaration;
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
