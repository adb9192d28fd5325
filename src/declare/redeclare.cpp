#include "declare/redeclare.hpp"

#include "catalog/bindings.hpp"
#include "catalog/columns.hpp"
#include "catalog/key_state.hpp"
#include "catalog/key_trust.hpp"
#include "maintain/lifecycle.hpp"
#include "partitions/fields/fields.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "sinks/sinks.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/tablecmds.h"
}

namespace kept::declare {
namespace {

using catalog::Declaration;

bool hasKeyOn(const Declaration& declaration, const catalog::DeclaredKey& key) {
  return std::ranges::any_of(declaration.keys, [&](const catalog::DeclaredKey& other) {
    return std::ranges::is_permutation(other.columns, key.columns);
  });
}

bool sameKeys(const Declaration& before, const Declaration& after) {
  return before.enforce_keys == after.enforce_keys && before.keys.size() == after.keys.size() &&
         std::ranges::all_of(before.keys, [&](const auto& key) { return hasKeyOn(after, key); });
}

// What a plan may rely on changes only while no one reads the view.
void lockAgainstReaders(Oid view) {
  const pg::OpenRelation relation(view, AccessExclusiveLock);
  pg::call(CheckTableNotInUse, relation.get(), "ALTER MATERIALIZED VIEW");
}

void dropIndexesOfRemovedKeys(Oid view, const Declaration& before, const Declaration& after) {
  for (const catalog::DeclaredKey& key : before.keys) {
    if (!hasKeyOn(after, key)) catalog::dropKeyIndexes(view, key);
  }
  if (after.keys.empty()) catalog::eraseKeyRecords(view);
}

// Whether the rows must be made current: to keep or to find them another way, or to check a new claim.
bool needsRefresh(const Declaration& before, const Declaration& after) {
  // Which targets of a 'manual' view are stale is known only from a refresh on.
  const bool repartitioned =
      after.maintain == catalog::Maintain::Manual && before.fields.partition_by != after.fields.partition_by;
  return before.maintain != after.maintain || before.settings != after.settings || repartitioned ||
         !std::ranges::includes(before.not_null, after.not_null) || !sameKeys(before, after);
}

}  // namespace

pg::Readers readersOf(const Declaration& before, const Declaration& after) {
  const bool written_by_triggers =
      before.maintain == catalog::Maintain::Immediate || after.maintain == catalog::Maintain::Immediate;
  return written_by_triggers ? pg::Readers::MayWrite : pg::Readers::OnlyRead;
}

void refuseInternal(Oid relation) {
  if (!maintain::isInternalRelation(relation)) return;
  pg::raise({ERRCODE_WRONG_OBJECT_TYPE, pg::quotedRelationName(relation) + " belongs to pg_kept",
             "Only the extension writes its own state."});
}

void checkViewKeepable(Oid view, const Declaration& declaration, bool announce) {
  maintain::checkKeepable(query::storedQuery(view), declaration, pg::relationName(view),
                          pg::relationOwner(view), announce);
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
    maintain::markUnpopulated(view);
  } else if (refreshing) {
    catalog::distrustUnconfirmedKeys(view);
    maintain::refresh(view, maintain::Refresh::Existing);
  } else {
    if (before.fields != declaration.fields) partitions::fieldsChanged(view);
    maintain::declarationChanged(view);
  }
  sinks::declarationChanged(view, before);
  catalog::replanReadersOf({view});
}

void redeclare(Oid view, const Declaration& declaration) {
  redeclareWithoutIndexes(view, declaration);
  if (!pg::isPopulated(view)) catalog::indexKeys(view);
}

void giveBack(Oid view) {
  lockAgainstReaders(view);
  maintain::release(view);
  const Declaration before = catalog::requireDeclaration(view);
  dropIndexesOfRemovedKeys(view, before, {});
  catalog::writeDeclaration(view, std::nullopt);
  sinks::declarationChanged(view, before);
  catalog::bindReplacement(view);
  catalog::replanReadersOf({view});
}

}  // namespace kept::declare
