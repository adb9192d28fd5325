// Keeps each declared key's index unique exactly while the key can be trusted.
#pragma once

#include "pg/fwd.hpp"

namespace kept::catalog {

// Before rows are written outside a worker: stops trusting the keys that analysis no longer
// confirms, waiting for the view's exclusive lock if there are any.
void distrustUnconfirmedKeys(Oid view);

// After a fill or refresh, when the rows are current: gives each declared key an index, adopting
// those that exist, and trusts the keys that are confirmed or enforced.
void indexKeys(Oid view);

enum class KeyReview {
  Settled,
  Pending,     // a key is on its way to being trusted: ask again soon
  HoldWrites,  // a reader may still rely on a key that is gone: ask again before writing a row
};

// For workers, in a transaction of its own, with the view and its sources locked. It never waits.
// `caught_up` says that the view's rows reflect the sources' present constraints.
KeyReview reviewKeys(Oid view, bool caught_up);

}  // namespace kept::catalog
