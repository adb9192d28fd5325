// SECURITY LABEL FOR kept, as a restore or an owner writes it.
//
// A dump gives the view, its label, the sources' rows and keys, the indexes, and last a REFRESH. So
// a label on a view with no rows is checked only for its form, and makes no index.
#include <string_view>

#include "catalog/declaration/bindings.hpp"
#include "catalog/declaration/label.hpp"
#include "catalog/declaration/options.hpp"
#include "catalog/former_identity.hpp"
#include "ddl/handlers.hpp"
#include "ddl/schema/definition.hpp"
#include "ddl/statements/redeclare.hpp"
#include "feed/sync/commit.hpp"
#include "manual/dependencies/registration.hpp"
#include "pg/names.hpp"
#include "view/lifecycle.hpp"
#include "view/restored.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/seclabel.h"
}

namespace kept::ddl {
namespace {

Oid labelled = InvalidOid;  // the view whose label is already in effect, while PostgreSQL stores its text

void labelView(Oid view, const char* label) {
  if (label == nullptr) return catalog::isKept(view) ? giveBack(view) : void();
  const ColumnTypes columns = catalog::columnsOf(view);
  const catalog::Declaration declaration = catalog::decodeLabel(label, view, columns);
  // pg_upgrade has not brought the view's files yet.
  if (IsBinaryUpgrade) {
    catalog::writeDeclaration(view, declaration);
    view::markUpgraded(view);
    return catalog::bindReplacement(view);
  }
  requireExtension();
  refuseInternal(view);
  catalog::checkSettings(declaration.settings);
  for (const catalog::DeclaredKey& key : declaration.keys) {
    for (const int number : key.columns) catalog::requireKeyType(columns[number - 1]);
  }
  if (declaration.declared && !catalog::isKept(view)) checkStoredNameCasts(view);
  if (pg::isPopulated(view)) view::checkViewKeepable(view, declaration, false);
  redeclareWithoutIndexes(view, declaration);
  if (view::awaitsFill(view)) feed::noteRestoreAtCommit();
}

void checkLabel(const ObjectAddress* object, const char* label) {
  pg::entry([&] {
    const bool relation = object->classId == RelationRelationId && object->objectSubId == 0;
    const char kind = relation ? pg::call(get_rel_relkind, object->objectId) : '\0';
    if (kind == RELKIND_MATVIEW) {
      if (std::exchange(labelled, InvalidOid) == object->objectId) return;
      pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "the label of a kept view must name its provider", "",
                 "Write SECURITY LABEL FOR kept."});
    }
    const bool table = kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE;
    if (label == nullptr || (table && catalog::isIdentityOfTable(label))) return;
    if (object->classId == NamespaceRelationId && catalog::isIdentityCopy(label)) return;
    const bool listable = kind == RELKIND_RELATION || kind == RELKIND_FOREIGN_TABLE;
    if (listable && std::string_view(label).starts_with(manual::kRegistrationLabel)) return;
    pg::raise({ERRCODE_WRONG_OBJECT_TYPE, "only a materialized view takes this kept label",
               "The kept label of a table says what its replica identity was."});
  });
}

void labelOtherObject(pg::Utility& utility, const SecLabelStmt* statement) {
  utility.proceed();
  if (statement->label == nullptr) return;
  pg::call(CommandCounterIncrement);
  if (catalog::isIdentityOfTable(statement->label)) catalog::adoptTableLabels();
  // pg_upgrade brings a release's objects as they are, and the update comes after it.
  if (statement->objtype != OBJECT_SCHEMA && !IsBinaryUpgrade) manual::adoptRegistrationLabels();
  if (statement->objtype == OBJECT_SCHEMA)
    catalog::markCopyAsRestored(pg::call(get_namespace_oid, pg::as<String>(statement->object)->sval, false),
                                statement->label);
}

}  // namespace

// The work is done before PostgreSQL opens the view, as no index of an open relation can be dropped.
void labelObject(pg::Utility& utility) {
  const auto* statement = pg::as<SecLabelStmt>(utility.statement());
  const std::string_view provider = statement->provider != nullptr ? statement->provider : "";
  if (provider != catalog::kLabelProvider) return utility.proceed();
  if (statement->objtype != OBJECT_MATVIEW) return labelOtherObject(utility, statement);
  utility.requireWritable();
  const RangeVar* name = pg::call(makeRangeVarFromNameList, pg::as<List>(statement->object));
  const Oid view =
      pg::call(RangeVarGetRelidExtended, name, ExclusiveLock, 0, RangeVarCallbackOwnsRelation, nullptr);
  if (pg::call(get_rel_relkind, view) == RELKIND_MATVIEW) labelView(view, statement->label);
  const pg::Scoped in_effect(labelled, view);
  utility.proceed();
}

void installLabelProvider() { pg::call(register_label_provider, catalog::kLabelProvider, checkLabel); }

}  // namespace kept::ddl
