// The decoded transactions that some view may still need.
//
// A transaction is *fresh* until the worker's own version sees it. It is then forgotten, unless a view
// that is behind has it *retained*. What is forgotten leaves a mark on its relations, so that a view
// which turns up later can tell whether the backlog still covers it.
#pragma once

#include <list>
#include <unordered_map>

#include "feed/wal/transaction.hpp"
#include "row/version.hpp"

namespace kept::feed {

// What happened after one version, up to another. Valid until the backlog changes.
class Span {
 public:
  struct Piece {
    const Transaction* transaction;
    const Part* part;
  };

  Span(VersionPtr from, VersionPtr to) : from_(std::move(from)), to_(std::move(to)) {}
  void add(const Transaction& transaction);

  [[nodiscard]] const std::vector<Piece>& piecesOf(Oid relation) const;
  [[nodiscard]] std::vector<Oid> relations() const;
  void forEachRow(const Piece& piece, FunctionRef<void(const LoggedRow&)> visit) const;

 private:
  VersionPtr from_;
  VersionPtr to_;
  std::unordered_map<Oid, std::vector<Piece>> pieces_;
};

class Backlog {
 public:
  // Every transaction that `start` does not see will be added.
  explicit Backlog(VersionPtr start) : floor_(std::move(start)) {}

  void add(Transaction transaction);
  [[nodiscard]] Span span(const VersionPtr& from, const VersionPtr& to) const;
  [[nodiscard]] bool covers(const Version& version, const std::vector<Oid>& relations) const;

  using Needed = FunctionRef<bool(const Transaction&, const Part&)>;
  // Makes `version` the worker's own.
  void settle(const VersionPtr& version, Needed needed);
  void trim(Needed needed);

  // The slot must deliver again every commit from here on.
  [[nodiscard]] std::optional<Lsn> oldestCommit() const;
  [[nodiscard]] std::size_t retainedBytes() const { return retained_bytes_; }

 private:
  using Queue = std::list<Transaction>;
  static void enqueue(Queue& queue, Transaction transaction);
  void forgetUnneeded(Transaction& transaction, Needed needed);

  Queue fresh_;
  Queue retained_;
  std::size_t retained_bytes_ = 0;
  VersionPtr floor_;
  VersionPtr settled_;
  std::unordered_map<Oid, VersionPtr> forgotten_;
};

}  // namespace kept::feed
