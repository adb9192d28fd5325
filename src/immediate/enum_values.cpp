#include "immediate/enum_values.hpp"

#include <set>

#include "catalog/declaration/declaration.hpp"
#include "catalog/tables/progress.hpp"
#include "feed/sync/worker_slot.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/process/process.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
namespace {

// Whether one of them does, or a view that it is built on.
bool lacksEnumValue(std::vector<Oid> views) {
  std::set<Oid> seen(views.begin(), views.end());
  for (std::size_t i = 0; i < views.size(); ++i) {
    const auto declaration = catalog::readDeclaration(views[i]);
    if (!declaration) continue;
    const catalog::Progress progress = catalog::progressOf(views[i]);
    if (progress.state == catalog::State::Error && declaration->maintain.isKeptByWriters() &&
        isOfNewEnumValue(progress.error))
      return true;
    for (const Oid leaf : progress.leaves) {
      if (seen.insert(leaf).second) views.push_back(leaf);
    }
  }
  return false;
}

}  // namespace

bool isOfNewEnumValue(const pg::Report& error) { return error.code == ERRCODE_UNSAFE_NEW_ENUM_VALUE_USAGE; }

void awaitEnumValues(std::optional<Oid> view, std::int64_t timeout) {
  constexpr Timestamp kLookAgain = 20 * pg::kMillisecond;
  static pg::Remembered<std::optional<Oid>, bool> lacking;
  const auto any_lacks = [&] { return lacksEnumValue(view ? std::vector{*view} : catalog::keptViews()); };
  if (GetTopTransactionIdIfAny() != InvalidTransactionId || !lacking.to(view, any_lacks)) return;
  const Timestamp deadline = pg::clockNow() + timeout;
  while (any_lacks() && feed::notifyWorker(MyDatabaseId, "", feed::Notice::Visit) != nullptr) {
    if (pg::clockNow() >= deadline) {
      pg::raise({ERRCODE_QUERY_CANCELED, "timed out waiting for kept views to catch up",
                 "A worker has not yet recomputed the 'immediate' views that list a new enum value.",
                 "See kept.doctor(), or use REFRESH MATERIALIZED VIEW."});
    }
    pg::call(pg_usleep, kLookAgain);
    pg::checkForInterrupts();
  }
}

}  // namespace kept::immediate
