#include "ddl/statements/redeclare.hpp"

#include "catalog/columns.hpp"
#include "catalog/declaration/bindings.hpp"
#include "pg/names.hpp"
#include "sinks/sinks.hpp"
#include "stats/fields/fields.hpp"
#include "store/state/state_relation.hpp"
#include "view/keys/key_state.hpp"
#include "view/keys/key_trust.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

namespace kept::ddl {
namespace {

using catalog::Declaration;

bool sameKeys(const Declaration& before, const Declaration& after) {
  return before.enforce_keys == after.enforce_keys && before.keys.size() == after.keys.size() &&
         std::ranges::all_of(before.keys,
                             [&](const auto& key) { return catalog::hasKeyOn(after.keys, key); });
}

// What a plan may rely on changes only while no one reads the view.
void lockAgainstReaders(Oid view) {
  const pg::OpenRelation relation(view, AccessExclusiveLock);
  pg::call(CheckTableNotInUse, relation.get(), "ALTER MATERIALIZED VIEW");
}

void dropIndexesOfRemovedKeys(Oid view, const Declaration& before, const Declaration& after) {
  for (const catalog::DeclaredKey& key : before.keys) {
    if (!catalog::hasKeyOn(after.keys, key)) catalog::dropKeyIndexes(view, key);
  }
  if (after.keys.empty()) view::eraseKeyRecords(view);
}

// Whether the rows must be made current: to keep or to find them another way, or to check a new claim.
bool needsRefresh(const Declaration& before, const Declaration& after) {
  // Which targets of a 'manual' view are stale is known only from a refresh on.
  const bool repartitioned =
      !after.maintain.followsChanges() && before.fields.partition_by != after.fields.partition_by;
  return before.maintain != after.maintain || before.settings != after.settings || repartitioned ||
         !std::ranges::includes(before.not_null, after.not_null) || !sameKeys(before, after);
}

}  // namespace

pg::Readers readersOf(const Declaration& before, const Declaration& after) {
  const bool written_by_triggers = before.maintain.isKeptByWriters() || after.maintain.isKeptByWriters();
  return written_by_triggers ? pg::Readers::MayWrite : pg::Readers::OnlyRead;
}

void refuseInternal(Oid relation) {
  if (!store::isInternalRelation(relation)) return;
  pg::raise({ERRCODE_WRONG_OBJECT_TYPE, pg::quotedRelationName(relation) + " belongs to pg_kept",
             "Only the extension writes its own state."});
}

void redeclareWithoutIndexes(Oid view, const Declaration& declaration) {
  const std::optional<Declaration> present = catalog::readDeclaration(view);
  const Declaration before = present.value_or(Declaration{});
  const bool refreshing = pg::isPopulated(view) && (!present || needsRefresh(before, declaration));
  pg::call(LockRelationOid, view, ExclusiveLock);
  if (before.not_null != declaration.not_null || !sameKeys(before, declaration)) lockAgainstReaders(view);
  dropIndexesOfRemovedKeys(view, before, declaration);
  catalog::writeDeclaration(view, declaration);
  catalog::bindReplacement(view);
  if (!pg::isPopulated(view)) {
    view::markUnpopulated(view);
  } else if (refreshing) {
    view::distrustUnconfirmedKeys(view);
    view::refresh(view, view::Cause::Refresh);
  } else {
    if (before.fields != declaration.fields) stats::fieldsChanged(view);
    view::declarationChanged(view);
  }
  sinks::declarationChanged(view, before);
  view::replanReadersOf({view});
}

void redeclare(Oid view, const Declaration& declaration) {
  redeclareWithoutIndexes(view, declaration);
  if (!pg::isPopulated(view)) view::indexKeys(view);
}

void giveBack(Oid view) {
  lockAgainstReaders(view);
  view::release(view);
  const Declaration before = catalog::requireDeclaration(view);
  dropIndexesOfRemovedKeys(view, before, {});
  catalog::writeDeclaration(view, std::nullopt);
  sinks::declarationChanged(view, before);
  catalog::bindReplacement(view);
  view::replanReadersOf({view});
}

}  // namespace kept::ddl
