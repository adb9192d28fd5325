#include "pg/hooks/invalidation.hpp"

#include <map>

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

// A process can register only a few callbacks, so the watchers share one for each cache.
void onCatalogChange(const std::set<int>& caches, const std::function<void(int, std::uint32_t)>& forget) {
  static std::map<int, std::vector<std::function<void(int, std::uint32_t)>>> watchers;
  const auto dispatch = [](Datum /*unused*/, int cache, std::uint32_t row) noexcept {
    for (const auto& watcher : watchers.find(cache)->second) watcher(cache, row);
  };
  for (const int cache : caches) {
    watchers[cache].push_back(forget);
    if (watchers[cache].size() == 1) call(CacheRegisterSyscacheCallback, cache, +dispatch, Datum{0});
  }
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
