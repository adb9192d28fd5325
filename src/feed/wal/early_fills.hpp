// A slot cannot be made while a transaction that has written is open. So a view that such a transaction fills
// can be older than its worker's slot, which then lacks the changes in between. Often there are none, and the
// WAL shows that: the view is then as current as the slot's start, and need not be computed again.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "row/version.hpp"

namespace kept::feed {

void reserveEarlyFills();

// With the sources locked, and before the fill takes its snapshot.
void noteEarlyFill(Oid view, const std::vector<Oid>& sources);

struct FilledView {
  VersionPtr version;
  std::vector<Oid> sources;
};

// Of these views, those whose sources nothing has written between their fill and `end`. Needs a transaction.
std::set<Oid> unchangedSinceFill(const std::map<Oid, FilledView>& views, Lsn end);

}  // namespace kept::feed
