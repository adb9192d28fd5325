// A plain index that is built inside a transaction, while others go on writing its relation.
//
// CREATE INDEX keeps writers out until the commit, and CONCURRENTLY needs commits of its own. But no one
// sees an index before the commit, so this one is built under a snapshot, and is then given the rows that a
// watch reports. It lacks the rows that died meanwhile, so it must be hidden from older snapshots.
#pragma once

#include "feed/wal/write_watch.hpp"

namespace kept::replace {

class UnseenIndex {
 public:
  // The caller's ShareUpdateExclusiveLock keeps vacuum from reusing the places of rows.
  explicit UnseenIndex(Oid relation) : relation_(relation) {}

  // Builds the empty index that `define` makes, and starts a watch at the snapshot that it is complete for.
  Oid build(FunctionRef<Oid()> define, std::optional<feed::WriteWatch>& watch);

  // Takes in the watch's last step.
  void follow(const feed::WriteWatch& watch);

  // Writers that do not know of it may change its columns in place, and it must then be rebuilt, with
  // them locked out.
  [[nodiscard]] bool misleads() const { return misleads_; }
  void rebuild() const;

 private:
  void fill(bool beside_writers) const;

  Oid relation_;
  Oid index_ = 0;
  bool misleads_ = false;
};

}  // namespace kept::replace
