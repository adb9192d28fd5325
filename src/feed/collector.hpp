// The output plugin's side: turns decoded changes into transactions for the backlog.
#pragma once

#include <map>
#include <unordered_map>

#include "feed/backlog.hpp"

struct ReorderBufferChange;

namespace kept::feed {

// The columns to keep of each relation that a view reads; nothing stands for all of them.
using Watch = std::map<Oid, std::optional<std::vector<int>>>;

class Collector {
 public:
  void collectInto(Backlog& backlog) { backlog_ = &backlog; }
  void watch(Watch relations);
  // What to keep of the relation as it is now, or as it was if this is called from decoding.
  const std::shared_ptr<const Capture>& captureOf(const RelationData* relation);

  void change(std::uint32_t xid, RelationData* relation, const ReorderBufferChange& change);
  void truncate(std::uint32_t xid, RelationData* relation, Lsn lsn);
  void undo(std::uint32_t xid, Lsn from, Lsn to);
  void abort(std::uint32_t xid);
  void commit(std::uint32_t xid, Lsn lsn, Timestamp time, bool changed_catalog);

  // Committed transactions that ran DDL. The reader removes them.
  std::vector<FullXid> catalog_changes;

 private:
  struct Known {
    std::optional<std::vector<int>> wanted{};
    std::shared_ptr<const Capture> capture{};
    int width = 0;  // of the relation that the capture was made for
  };

  Transaction& open(std::uint32_t xid);
  void addRows(FullXid xid, Part& part, RelationData* relation, const ReorderBufferChange& change);

  Backlog* backlog_ = nullptr;
  std::unordered_map<Oid, Known> watched_;
  std::unordered_map<std::uint32_t, Transaction> open_;
  store::RowBuffer whole_{0};
  store::RowBuffer old_{0};
  store::RowBuffer new_{0};
  std::string image_;
};

}  // namespace kept::feed
