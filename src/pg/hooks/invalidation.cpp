#include "pg/hooks/invalidation.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "storage/sinval.h"
}

namespace kept::pg {

void onInvalidation(std::function<void(Oid)> forget) {
  static std::vector<std::function<void(Oid)>> watchers;
  const auto dispatch = [](Datum /*unused*/, Oid relation) noexcept {
    for (const auto& watcher : watchers) watcher(relation);
  };
  watchers.push_back(std::move(forget));
  if (watchers.size() == 1) call(CacheRegisterRelcacheCallback, +dispatch, Datum{0});
}

std::set<Oid> InvalidationLog::since(std::uint64_t position) const {
  if (end_ - position > ring_.size()) return {InvalidOid};
  std::set<Oid> relations;
  for (; position < end_; ++position) relations.insert(ring_[position % ring_.size()]);
  return relations;
}

std::optional<std::uint64_t> catalogEdition() {
  if (GetTopTransactionIdIfAny() != InvalidTransactionId) return std::nullopt;
  call(AcceptInvalidationMessages);
  return SharedInvalidMessageCounter;
}

}  // namespace kept::pg
