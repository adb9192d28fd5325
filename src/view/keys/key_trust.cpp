// The life of a key. Invariant: no statement sees a duplicate under a plan that trusts the key.
//
// Losing trust clears the index's unique mark. That is not enough: a transaction that holds its lock
// on the view hears of no invalidation, and goes on with a plan that has dropped a join. So the
// record says `relied_on` until those transactions have ended, and no duplicate is written before.
//
// Gaining trust checks the latest rows with writers kept out. An older snapshot could still see
// duplicates, so the index is hidden from those, as PostgreSQL hides one with broken HOT chains.
#include "view/keys/key_trust.hpp"

#include <map>

#include "catalog/columns.hpp"
#include "catalog/readers.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "view/keys/key_state.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

using Keys = std::vector<KeyState>;

constexpr LOCKMODE kLockToRecord = ShareUpdateExclusiveLock;
constexpr LOCKMODE kLockToTrust = ShareRowExclusiveLock;
constexpr int kPatience = 200;  // ms, of other people's DDL; well under deadlock_timeout

bool mustLose(const KeyState& state) { return state.trusted() && !state.deservesTrust(); }
bool mayGain(const KeyState& state) { return !state.trusted() && state.deservesTrust(); }
bool hasOldReaders(const KeyState& state) { return state.record.relied_on && !state.deservesTrust(); }
bool hasNoIndex(const KeyState& state) { return state.indexes.empty(); }

KeyRecord dueRecord(const KeyState& state) {
  if (!state.deservesTrust()) return state.lostRecord();
  return state.trusted() ? state.trustedRecord() : state.record;
}

bool hasStaleRecord(const KeyState& state) { return state.record != dueRecord(state); }

bool any(const Keys& keys, bool (*test)(const KeyState&)) { return std::ranges::any_of(keys, test); }

bool tryLock(Oid view, LOCKMODE mode) { return pg::call(ConditionalLockRelationOid, view, mode); }

void record(Oid view, Keys& keys) {
  for (KeyState& state : keys) state.record = dueRecord(state);
  recordKeys(view, keys);
}

// Each of these answers whether it changed what is trusted.
bool lose(Oid view, Keys& keys) {
  bool lost = false;
  for (KeyState& state : keys) {
    if (!mustLose(state)) continue;
    for (const catalog::KeyIndex& index : state.indexes) {
      if (index.unique) catalog::markNotUnique(view, index.oid);
    }
    state.indexes = catalog::indexesOf(view, state.key);
    state.record.relied_on = lost = true;
  }
  return lost;
}

std::optional<std::string> duplicateOf(Oid view, const KeyState& state) {
  const pg::AsRole owner(pg::relationOwner(view));  // the comparison may be the owner's code
  return catalog::findDuplicate(view, state.indexes.front().oid);
}

bool gain(Oid view, KeyState& state, bool hide_from_older = true) {
  if (!mayGain(state) || hasNoIndex(state) || duplicateOf(view, state)) return false;
  catalog::markUnique(view, state.key, state.indexes.front().oid, hide_from_older);
  state.indexes = catalog::indexesOf(view, state.key);
  return true;
}

// A confirmed key can meet duplicates in rows from a snapshot that is older than its constraint.
void giveIndex(Oid view, KeyState& state, bool unique) {
  const auto create = [&] { catalog::createKeyIndex(view, state.key, true); };
  if (unique)
    unique = pg::tolerate(state.enforced ? 0 : ERRCODE_UNIQUE_VIOLATION, pg::trySubtransaction(create));
  if (!unique) catalog::createKeyIndex(view, state.key, false);
  state.indexes = catalog::indexesOf(view, state.key);
}

bool awaitsTrust(Oid view, const KeyState& state) {
  return state.deservesTrust() && !catalog::proves(view, state.key, state.indexes.front());
}

void trustCurrentRows(Oid view, KeyState& state) {
  if (!awaitsTrust(view, state)) return;
  pg::call(LockRelationOid, view, kLockToTrust);
  const std::optional<std::string> duplicate = duplicateOf(view, state);
  if (duplicate && state.enforced) {
    pg::raise({ERRCODE_UNIQUE_VIOLATION,
               "key (" + catalog::columnList(catalog::columnsOf(view), state.key.columns) +
                   ") of materialized view " + pg::quotedRelationName(view) + " is violated by its rows",
               duplicate->empty() ? "" : "Key " + *duplicate + " is duplicated."});
  }
  if (!duplicate) catalog::markUnique(view, state.key, state.indexes.front().oid, true);
  state.indexes = catalog::indexesOf(view, state.key);
}

// The transactions that a worker is waiting out, for each view that has lost a key.
struct OldReaders {
  std::vector<std::optional<Timestamp>> losses{};  // of each key; a further loss has further readers
  std::vector<pg::Locker> transactions{};
};
std::map<Oid, OldReaders> old_readers;

// The caller's lock shows that the loss is committed and announced, so later lockers know of it.
bool oldReadersAreGone(Oid view, const Keys& keys) {
  std::vector<std::optional<Timestamp>> losses;
  for (const KeyState& state : keys) losses.push_back(state.record.since);
  OldReaders& known = old_readers[view];
  if (known.losses != losses) known = {losses, pg::lockersOf(view, AccessExclusiveLock)};
  std::erase_if(known.transactions, [](pg::Locker reader) { return reader.hasEnded(); });
  if (!known.transactions.empty()) return false;
  old_readers.erase(view);
  return true;
}

void forgetOldReaders(Keys& keys) {
  for (KeyState& state : keys) state.record.relied_on = state.record.relied_on && state.deservesTrust();
}

bool lostHere(const KeyState& state) {
  return state.record.relied_on && !hasNoIndex(state) && state.indexes.front().changed_here;
}

// The writers of an immediate view would have to outwait its old readers, and each other. With the
// exclusive lock there are none.
void spareWriters(Oid view, Keys& keys) {
  const auto impatient = pg::lockTimeout(kPatience);
  if (pg::endsInTime([&] { pg::call(LockRelationOid, view, AccessExclusiveLock); })) forgetOldReaders(keys);
}

void replanAlone(Oid view) {
  Keys keys = inspectKeys(view);
  if (keys.empty()) return;
  const catalog::Maintain mode = catalog::requireDeclaration(view).maintain;
  const bool has_worker = mode.hasWorker() && pg::isPopulated(view);
  // A worker may be about to write rows from before the constraint came back, so its views wait for
  // its review, unless it never saw the key go.
  const auto gains = [&](const KeyState& state) {
    return mayGain(state) && !hasNoIndex(state) && (!has_worker || lostHere(state));
  };
  const bool gaining = std::ranges::any_of(keys, gains);
  if (!gaining && !any(keys, mustLose) && !any(keys, hasStaleRecord)) return;
  pg::call(LockRelationOid, view, gaining ? kLockToTrust : kLockToRecord);
  keys = inspectKeys(view);
  if (lose(view, keys) && mode.isKeptByWriters()) spareWriters(view, keys);
  for (KeyState& state : keys) {
    if (gaining && gains(state)) gain(view, state, !has_worker);
  }
  record(view, keys);
}

void replanImpatiently(const std::vector<Oid>& views, int milliseconds) {
  for (const Oid view : views) {
    if (!catalog::isKept(view)) continue;
    const auto failure = pg::trySubtransaction([&] {
      const auto impatient = pg::lockTimeout(milliseconds);
      if (!recordedKeys(view).empty()) replanAlone(view);
    });
    pg::raiseIfCancelled(failure);
    if (failure && !failure->transient())
      pg::log("could not review the keys of " + pg::quotedRelationName(view) + ": " + failure->what());
  }
}

KeyReview reviewLocked(Oid view, bool may_trust) {
  Keys keys = inspectKeys(view);
  const bool lost = lose(view, keys);
  if (lost || !any(keys, hasOldReaders)) {
    old_readers.erase(view);
  } else if (oldReadersAreGone(view, keys)) {
    forgetOldReaders(keys);
  } else {
    return KeyReview::HoldWrites;
  }
  bool gained = false;
  for (KeyState& state : keys) {
    if (may_trust && hasNoIndex(state)) giveIndex(view, state, false);
    gained = (may_trust && gain(view, state)) || gained;
  }
  record(view, keys);
  if (lost || gained) replanImpatiently(catalog::materializedReaders({view}), 1);
  if (lost) return KeyReview::HoldWrites;
  return any(keys, mayGain) || any(keys, hasNoIndex) ? KeyReview::Pending : KeyReview::Settled;
}

}  // namespace

void distrustUnconfirmedKeys(Oid view) {
  Keys keys = inspectKeys(view);
  if (!any(keys, mustLose) && !any(keys, hasOldReaders)) return;
  // Readers must be kept out until they can hear of the loss. Once it is committed, they can.
  if (any(keys, mustLose) || any(keys, lostHere)) {
    pg::call(LockRelationOid, view, AccessExclusiveLock);
  } else {
    pg::call(LockRelationOid, view, kLockToRecord);
    pg::outwaitLockers(view, AccessExclusiveLock);
  }
  keys = inspectKeys(view);
  if (any(keys, mustLose)) pg::call(LockRelationOid, view, AccessExclusiveLock);
  const bool lost = lose(view, keys);
  forgetOldReaders(keys);
  record(view, keys);
  if (lost) replanReadersOf({view});
}

void indexKeys(Oid view) {
  distrustUnconfirmedKeys(view);
  Keys keys = inspectKeys(view);
  if (keys.empty()) return;
  const bool gaining = any(keys, mayGain);
  pg::call(LockRelationOid, view, kLockToRecord);
  for (KeyState& state : keys) {
    if (hasNoIndex(state)) giveIndex(view, state, state.deservesTrust());
    trustCurrentRows(view, state);
  }
  record(view, keys);
  if (gaining) replanReadersOf({view});
}

void trustCheckedKey(Oid view, const catalog::DeclaredKey& key) {
  for (const KeyState& state : inspectKeys(view)) {
    if (state.key.columns == key.columns && awaitsTrust(view, state))
      catalog::markUnique(view, key, state.indexes.front().oid, true);
  }
}

KeyReview reviewKeys(Oid view, bool caught_up) {
  const pg::UseSnapshot snapshot(pg::call(GetTransactionSnapshot));
  const Keys keys = inspectKeys(view);
  const bool hold = any(keys, mustLose) || any(keys, hasOldReaders);
  const bool pending = any(keys, mayGain) || any(keys, hasNoIndex);
  if (!hold) old_readers.erase(view);
  const bool may_trust = pending && caught_up && tryLock(view, kLockToTrust);
  if ((hold || may_trust || any(keys, hasStaleRecord)) && tryLock(view, kLockToRecord))
    return reviewLocked(view, may_trust);
  if (hold) return KeyReview::HoldWrites;
  return pending ? KeyReview::Pending : KeyReview::Settled;
}

void replanKeys(Oid view) {
  replanAlone(view);
  pg::call(CacheInvalidateRelcacheByRelid, view);  // asks its worker for a review
  replanReadersOf({view});
}

void replanReadersOf(const std::vector<Oid>& relations) {
  replanImpatiently(catalog::materializedReaders(relations), kPatience);
}

void replanAll() { replanWithReaders(catalog::keptViews()); }

void replanWithReaders(const std::vector<Oid>& views) {
  replanImpatiently(views, kPatience);
  replanReadersOf(views);
}

void replaceDroppedIndexes(Oid view) {
  Keys keys = inspectKeys(view);
  for (KeyState& state : keys) {
    if (hasNoIndex(state)) {
      giveIndex(view, state, state.deservesTrust() && !state.record.since);
      pg::notice({.message = "made index " + pg::quotedRelationName(state.indexes.front().oid) +
                             ", as key (" + catalog::columnList(catalog::columnsOf(view), state.key.columns) +
                             ") of materialized view " + pg::quotedRelationName(view) + " needs one",
                  .hint = "To remove the index, remove the key from kept.schema."});
    } else if (!state.record.since) {
      trustCurrentRows(view, state);
    }
  }
}

}  // namespace kept::view
