#include "maintain/reach.hpp"

#include "catalog/readers.hpp"
#include "pg/handles.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_depend.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_rewrite.h"
#include "utils/catcache.h"
}

namespace kept::maintain {
namespace {

class Explorer {
 public:
  void rulesOf(Oid view) {
    catalog::scanCatalog(
        RewriteRelationId, RewriteRelRulenameIndexId, {{Anum_pg_rewrite_ev_class, view}},
        [&](const void* row) { visit(RewriteRelationId, pg::as<FormData_pg_rewrite>(row)->oid); });
  }

  [[nodiscard]] const Reach& reach() const { return reach_; }

 private:
  void visit(Oid catalog, Oid object) {
    pg::checkStackDepth();
    if (!seen_.emplace(catalog, object).second) return;
    if (catalog == TypeRelationId || catalog == ProcedureRelationId) reach_.user_types = true;
    if (catalog == RelationRelationId) relation(object);
    if (catalog == ProcedureRelationId) function(object);
    if (catalog != RewriteRelationId && catalog != ProcedureRelationId && catalog != OperatorRelationId)
      return;
    catalog::scanCatalog(DependRelationId, DependDependerIndexId,
                         {{Anum_pg_depend_classid, catalog}, {Anum_pg_depend_objid, object}},
                         [&](const void* row) {
                           const auto* dependency = pg::as<FormData_pg_depend>(row);
                           visit(dependency->refclassid, dependency->refobjid);
                         });
  }

  // A reference to a whole row leaves no dependency, so every column counts.
  void relation(Oid oid) {
    catalog::scanCatalog(AttributeRelationId, AttributeRelidNumIndexId, {{Anum_pg_attribute_attrelid, oid}},
                         [&](const void* row) {
                           if (pg::as<FormData_pg_attribute>(row)->atttypid >= FirstNormalObjectId)
                             reach_.user_types = true;
                         });
    if (pg::call(get_rel_relkind, oid) == RELKIND_VIEW) rulesOf(oid);
  }

  void function(Oid oid) {
    const pg::CachedRow row(PROCOID, oid);
    if (!row) return;
    const auto* form = row.form<FormData_pg_proc>();
    reach_.function_names.insert(NameStr(form->proname));
    if (form->prolang == ClanguageId || form->prolang == INTERNALlanguageId) return;
    const Datum body = row.attribute(Anum_pg_proc_prosrc).value_or(0);
    for (const std::string& name : namesIn(pg::guard([&] { return TextDatumGetCString(body); }))) {
      reach_.function_names.insert(name);
      for (const Oid named : userFunctionsNamed(name)) visit(ProcedureRelationId, named);
    }
  }

  Reach reach_;
  std::set<std::pair<Oid, Oid>> seen_;
};

}  // namespace

Reach reachOf(Oid view) {
  Explorer explorer;
  explorer.rulesOf(view);
  return explorer.reach();
}

std::set<std::string> namesIn(std::string_view body) {
  const auto is_letter = [](char letter) {
    return IS_HIGHBIT_SET(letter) || std::isalnum(letter) != 0 || letter == '_' || letter == '$';
  };
  std::set<std::string> names;
  for (const auto* start = body.begin();
       (start = std::find_if(start, body.end(), is_letter)) != body.end();) {
    const auto* end = std::find_if_not(start, body.end(), is_letter);
    std::string word(std::exchange(start, end), end);
    if (word.size() >= NAMEDATALEN) continue;
    names.insert(word);
    std::ranges::transform(word, word.begin(), pg_ascii_tolower);
    names.insert(word);
  }
  return names;
}

std::set<Oid> userFunctionsNamed(const std::string& name) {
  CatCList* list =
      pg::guard([&] { return SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name.c_str())); });
  std::set<Oid> found;
  for (int i = 0; i < list->n_members; ++i)
    found.insert(pg::as<FormData_pg_proc>(GETSTRUCT(&list->members[i]->tuple))->oid);
  ReleaseSysCacheList(list);
  std::erase_if(found, [](Oid oid) { return oid < FirstNormalObjectId; });
  return found;
}

}  // namespace kept::maintain
