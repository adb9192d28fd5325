// Tells a session how others change some relations while it works, at a cost that follows their writes.
//
// It moves from snapshot to snapshot. A row that only one of two snapshots sees is on a page that the WAL
// names between them, or was written earlier by a transaction that was then still open. Only those pages
// are read. So it needs no slot, no worker and no replica identity, and it holds up no one.
#pragma once

#include <memory>

#include "pg/compat/wal_pages.hpp"
#include "pg/handles.hpp"
#include "row/row_format.hpp"

struct BufferAccessStrategyData;

namespace kept::feed {

class WriteWatch {
 public:
  // The relations are heaps, locked against rewrites. It starts at a new snapshot.
  explicit WriteWatch(std::vector<Oid> relations);
  // From an older one. The first step then reads all pages.
  WriteWatch(std::vector<Oid> relations, SnapshotData* since);

  [[nodiscard]] SnapshotData* snapshot() const { return after_->get(); }

  // Moves on to a new snapshot, which sees this transaction's writes too.
  void step();

  // These two tell of the last step. The rows come in the order of their pages, each with the place that an
  // index has for it, which an update in place keeps.
  using Visitor = FunctionRef<void(Row, Weight, RowId indexed_at)>;
  void forEachChange(Oid relation, Visitor visit) const;
  [[nodiscard]] bool changed(Oid relation) const { return changed_.contains(relation); }

 private:
  void takeSnapshot();
  [[nodiscard]] std::optional<pg::PagesByRelation> pagesWrittenSince(Lsn start);
  void inspect(RelationData* relation, std::uint32_t page, BufferAccessStrategyData* strategy);
  void inspectAll(RelationData* relation);

  std::vector<Oid> relations_;
  std::unique_ptr<pg::HeldSnapshot> before_;
  std::unique_ptr<pg::HeldSnapshot> after_;
  Lsn position_ = 0;  // of the WAL, from just before `after_`; none if that is not known
  std::map<std::uint32_t, pg::PagesByRelation> unfinished_;  // by a writer that `after_` does not see
  pg::PagesByRelation changed_;
};

bool isHeap(Oid relation);

}  // namespace kept::feed
