// Keeps each declared key's index unique exactly while the key can be trusted.
#pragma once

#include <vector>

#include "catalog/declaration/declaration.hpp"

namespace kept::view {

// Before rows are written outside a worker: stops trusting the keys that analysis no longer
// confirms, waiting for the view's exclusive lock if there are any.
void distrustUnconfirmedKeys(Oid view);

// After a fill or refresh, when the rows are current: gives each declared key an index, adopting
// those that exist, and trusts the keys that are confirmed or enforced.
void indexKeys(Oid view);

// Before that, for a key that has an index and that the caller has checked against the rows.
void trustCheckedKey(Oid view, const catalog::DeclaredKey& key);

enum class KeyReview {
  Settled,
  Pending,     // a key is on its way to being trusted: ask again soon
  HoldWrites,  // a reader may still rely on a key that is gone: ask again before writing a row
};

// For workers, in a transaction of its own, with the view and its sources locked. It never waits.
// `caught_up` says that the view's rows reflect the sources' present constraints.
KeyReview reviewKeys(Oid view, bool caught_up);

// For kept.replan: stops trusting what analysis no longer confirms, and trusts again what can be
// without the view's worker. Waits for locks that readers do not hold.
void replanKeys(Oid view);

// After DDL on these relations: does the same for the kept views that read them. It waits only
// briefly, and passes over a view that it cannot lock, whose next writer will review it.
void replanReadersOf(const std::vector<Oid>& relations);
void replanAll();
void replanWithReaders(const std::vector<Oid>& views);

// After an index of the view was dropped: makes another for each key that has none left.
void replaceDroppedIndexes(Oid view);

}  // namespace kept::view
