#include "view/restored.hpp"

#include "catalog/key_index.hpp"
#include "catalog/tables/progress.hpp"
#include "feed/sync/worker_slot.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "query/expand.hpp"
#include "query/upstream.hpp"
#include "store/locator.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

constexpr int kLookAgainMilliseconds = 20;

bool hasItsIndexes(Oid view) {
  pg::call(LockRelationOid, view, AccessShareLock);
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration) return false;
  const pg::AsRole owner(pg::relationOwner(view), declaration->settings);
  const auto indexed = [&](const catalog::DeclaredKey& key) {
    return !catalog::indexesOf(view, key).empty();
  };
  return std::ranges::all_of(declaration->keys, indexed) &&
         (store::findLocator(view, *declaration) || store::hasAtMostOneRow(view));
}

bool isToBeFilled(std::optional<Oid> view) {
  bool found = true;
  const auto brief = pg::lockTimeout(kLookAgainMilliseconds);
  const auto look = [&] {
    pg::call(AcceptInvalidationMessages);
    const std::vector<Oid> ready = viewsReadyToFill();
    found = view ? std::ranges::count(ready, *view) > 0 : !ready.empty();
  };
  pg::tolerate(ERRCODE_LOCK_NOT_AVAILABLE, pg::tryAside(look));
  return found;
}

}  // namespace

bool awaitsFill(Oid view) {
  if (pg::isPopulated(view)) return false;
  const auto declaration = catalog::readDeclaration(view);
  return declaration && declaration->populated && declaration->maintain.followsChanges() &&
         catalog::progressOf(view).error.code == 0;
}

std::vector<Oid> viewsAwaitingFill() {
  std::vector<Oid> views = OidIsValid(pg::extensionSchema()) ? catalog::keptViews() : std::vector<Oid>();
  std::erase_if(views, [](Oid view) { return !awaitsFill(view); });
  return views;
}

std::vector<Oid> viewsReadyToFill() {
  std::set<Oid> incomplete;
  std::map<Oid, std::set<Oid>> upstream;
  for (const Oid view : viewsAwaitingFill()) {
    // After an error the view counts as ready, so that its fill reports the error.
    pg::attemptAside([&] {
      if (!hasItsIndexes(view)) incomplete.insert(view);
      upstream[view] = query::upstreamOf(query::storedQuery(view));
    });
    upstream[view].insert(view);
  }
  std::vector<Oid> ready;
  for (const auto& [view, read] : upstream) {
    if (std::ranges::find_first_of(read, incomplete) == read.end()) ready.push_back(view);
  }
  // A view has more upstream of it than any that it reads.
  std::ranges::stable_sort(ready, {}, [&](Oid view) { return upstream[view].size(); });
  return ready;
}

// A transaction that has written may be the restore itself, or hold a lock that a fill needs.
void awaitFills(std::optional<Oid> view, std::int64_t timeout) {
  static pg::Remembered<bool, bool> any_waiting;
  if (!feed::isPreloaded() || GetTopTransactionIdIfAny() != InvalidTransactionId ||
      !any_waiting.to(true, [] { return !viewsAwaitingFill().empty(); }))
    return;
  const Timestamp deadline = pg::clockNow() + timeout;
  while (isToBeFilled(view)) {
    feed::WorkerSlot* worker_slot = feed::notifyWorker(MyDatabaseId, "");
    if (worker_slot == nullptr || pg::clockNow() >= deadline) {
      pg::raise({ERRCODE_QUERY_CANCELED, "timed out waiting for restored kept views to be filled",
                 "That begins when no pg_restore is connected, and takes a background worker.",
                 "See kept.doctor(), or use REFRESH MATERIALIZED VIEW."});
    }
    worker_slot->restoring = 0;
    pg::call(pg_usleep, kLookAgainMilliseconds * pg::kMillisecond);
    pg::checkForInterrupts();
  }
}

}  // namespace kept::view
