#include "engine/signature/reach.hpp"

#include <array>

#include "catalog/readers.hpp"
#include "engine/signature/body_names.hpp"
#include "pg/handles.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_rewrite.h"
}

namespace kept::engine {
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
    if (catalog == TypeRelationId || catalog == ProcedureRelationId || catalog == CollationRelationId)
      reach_.user_types = true;
    if (catalog == RelationRelationId) relation(object);
    if (catalog == ProcedureRelationId) function(object);
    if (catalog == TypeRelationId) {
      for (const Oid check : catalog::constraintsOfDomain(object)) visit(ConstraintRelationId, check);
    }
    constexpr std::array<Oid, 5> kUsers{RewriteRelationId, ProcedureRelationId, OperatorRelationId,
                                        TypeRelationId, ConstraintRelationId};
    if (std::ranges::count(kUsers, catalog) == 0) return;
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
                           const auto* column = pg::as<FormData_pg_attribute>(row);
                           if (!pg::isBuiltIn(column->atttypid) || !pg::isBuiltIn(column->attcollation))
                             reach_.user_types = true;
                         });
    if (pg::call(get_rel_relkind, oid) == RELKIND_VIEW) rulesOf(oid);
  }

  void function(Oid oid) {
    const pg::CachedRow row(PROCOID, oid);
    if (!row) return;
    reach_.functions.insert(oid);
    reach_.names.insert(NameStr(row.form<FormData_pg_proc>()->proname));
    if (!query::hasTextBody(oid)) return;
    BodyNames body = namesInBodyOf(oid);
    reach_.names.merge(body.names);
    for (const Oid named : body.functions) visit(ProcedureRelationId, named);
    for (const Oid named : body.types) visit(TypeRelationId, named);
    if (std::exchange(has_casts_, true)) return;
    for (const UserCast& cast : userCasts()) visit(ProcedureRelationId, cast.function);
  }

  Reach reach_;
  bool has_casts_ = false;
  std::set<std::pair<Oid, Oid>> seen_;
};

}  // namespace

Reach reachOf(Oid view) {
  Explorer explorer;
  explorer.rulesOf(view);
  return explorer.reach();
}

}  // namespace kept::engine
