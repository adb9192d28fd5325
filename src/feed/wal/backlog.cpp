#include "feed/wal/backlog.hpp"

#include <algorithm>

namespace kept::feed {
namespace {

// Past this many, small transactions are bundled, so that their rows can go to disk together.
constexpr std::size_t kMostSeparate = 2048;
constexpr std::size_t kFullBundle = 16384;
constexpr std::size_t kLargestBundled = 65536;
constexpr std::size_t kMostMarks = 50000;

}  // namespace

void Span::add(const Transaction& transaction) {
  for (const Part& part : transaction.parts) {
    const auto within = [&](FullXid xid) { return to_->sees(xid) && !from_->sees(xid, part.last_write); };
    if (std::ranges::any_of(transaction.xids, within))
      pieces_[part.relation].push_back({&transaction, &part});
  }
}

const std::vector<Span::Piece>& Span::piecesOf(Oid relation) const {
  static const std::vector<Piece> none;
  const auto found = pieces_.find(relation);
  return found != pieces_.end() ? found->second : none;
}

std::vector<Oid> Span::relations() const {
  std::vector<Oid> relations;
  for (const auto& entry : pieces_) relations.push_back(entry.first);
  return relations;
}

void Span::forEachRow(const Piece& piece, FunctionRef<void(const LoggedRow&)> visit) const {
  piece.part->rows.forEach([&](const LoggedRow& row) {
    if (to_->sees(row.xid) && !from_->sees(row.xid, row.lsn) && !piece.transaction->wasUndone(row.lsn))
      visit(row);
  });
}

void Backlog::enqueue(Queue& queue, Transaction transaction) {
  const bool bundles = queue.size() >= kMostSeparate && queue.back().xids.size() < kFullBundle &&
                       queue.back().undone.empty() && transaction.undone.empty() &&
                       queue.back().commit_lsn <= transaction.commit_lsn &&
                       transaction.bytes() < kLargestBundled;
  if (bundles) return queue.back().absorb(transaction);
  queue.push_back(std::move(transaction));
}

void Backlog::add(Transaction transaction) {
  if (!transaction.parts.empty()) enqueue(fresh_, std::move(transaction));
}

Span Backlog::span(const VersionPtr& from, const VersionPtr& to) const {
  Span span(from, to);
  if (from != settled_) {
    for (const Transaction& transaction : retained_) span.add(transaction);
  }
  for (const Transaction& transaction : fresh_) span.add(transaction);
  return span;
}

bool Backlog::covers(const Version& version, const std::vector<Oid>& relations) const {
  return version.includes(*floor_) && std::ranges::all_of(relations, [&](Oid relation) {
           const auto mark = forgotten_.find(relation);
           return mark == forgotten_.end() || version.includes(*mark->second);
         });
}

void Backlog::forgetUnneeded(Transaction& transaction, Needed needed) {
  std::erase_if(transaction.parts, [&](const Part& part) {
    if (needed(transaction, part)) return false;
    forgotten_[part.relation] = settled_;
    return true;
  });
}

void Backlog::settle(const VersionPtr& version, Needed needed) {
  settled_ = version;
  // The writer's own transaction holds what it passed on in memory, and is not yet decoded.
  const auto seen = [&](FullXid xid) { return version->sees(xid, 0); };
  fresh_.remove_if([&](Transaction& transaction) {
    if (!std::ranges::all_of(transaction.xids, seen)) return false;
    forgetUnneeded(transaction, needed);
    if (transaction.parts.empty()) return true;
    retained_bytes_ += transaction.bytes();
    enqueue(retained_, std::move(transaction));
    return true;
  });
  if (forgotten_.size() < kMostMarks) return;
  forgotten_.clear();
  floor_ = version;
}

void Backlog::trim(Needed needed) {
  retained_bytes_ = 0;
  retained_.remove_if([&](Transaction& transaction) {
    forgetUnneeded(transaction, needed);
    if (!transaction.parts.empty()) retained_bytes_ += transaction.bytes();
    return transaction.parts.empty();
  });
}

std::optional<Lsn> Backlog::oldestCommit() const {
  std::optional<Lsn> oldest;
  for (const Queue* queue : {&fresh_, &retained_}) {
    for (const Transaction& transaction : *queue)
      oldest = std::min(oldest.value_or(transaction.commit_lsn), transaction.commit_lsn);
  }
  return oldest;
}

}  // namespace kept::feed
