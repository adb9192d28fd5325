// kept.allow_cascade. Tools add CASCADE to every DROP, and do not show the notice that lists what went.
#include "view/cascade.hpp"

#include <set>

#include "catalog/declaration/bindings.hpp"
#include "ddl/handlers.hpp"
#include "pg/names.hpp"
#include "pg/scoped.hpp"

#include "pg/postgres.hpp"

namespace kept::ddl {
namespace {

struct NamedByDrop {
  std::set<Oid> views{};
  std::set<Oid> schemas{};
};

const NamedByDrop* named_by_drop = nullptr;  // if the innermost statement must not cascade to a kept view

bool cascades(const Node* statement) {
  if (IsA(statement, DropStmt)) return pg::as<DropStmt>(statement)->behavior == DROP_CASCADE;
  return pg::each<AlterTableCmd>(pg::as<AlterTableStmt>(statement)->cmds)
      .any([](const AlterTableCmd* command) { return command->behavior == DROP_CASCADE; });
}

NamedByDrop namedBy(const Node* statement) {
  NamedByDrop named;
  if (!IsA(statement, DropStmt)) return named;
  const auto* drop = pg::as<DropStmt>(statement);
  for (Node* name : pg::each<Node>(drop->objects)) {
    if (drop->removeType == OBJECT_MATVIEW)
      named.views.insert(catalog::findRelation(pg::call(makeRangeVarFromNameList, pg::as<List>(name))));
    if (drop->removeType == OBJECT_SCHEMA)
      named.schemas.insert(pg::call(get_namespace_oid, strVal(name), true));
  }
  return named;
}

}  // namespace

void limitCascade(pg::Utility& utility) {
  std::optional<NamedByDrop> named;
  if (!view::allow_cascade && cascades(utility.statement())) named = namedBy(utility.statement());
  const pg::Scoped limited(named_by_drop, named ? &*named : nullptr);
  utility.proceed();
}

void requireNamedByDrop(Oid view) {
  if (named_by_drop == nullptr || named_by_drop->views.contains(view) ||
      named_by_drop->schemas.contains(pg::call(get_rel_namespace, view)))
    return;
  pg::raise({ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
             "CASCADE would drop materialized view " + pg::quotedRelationName(view),
             "It is a kept view, and kept.allow_cascade is off.",
             "First replace its query by one that does without what is being dropped, or drop it by name."});
}

}  // namespace kept::ddl
