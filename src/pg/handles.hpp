// PostgreSQL's resources, held for a scope.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pg/error.hpp"

namespace kept::pg {

// Runs a PostgreSQL clean-up at the end of a scope, unless an error is passing through.
template <class Release>
class Finally {
 public:
  explicit Finally(Release release) : release_(std::move(release)) {}
  ~Finally() {
    if (!unwinding_) cleanUp(release_);
  }
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;

 private:
  Release release_;
  Unwinding unwinding_;
};

// An open relation. Its lock is kept until the transaction ends.
class OpenRelation {
 public:
  OpenRelation(Oid relation, int lock_mode);
  ~OpenRelation();
  OpenRelation(const OpenRelation&) = delete;
  OpenRelation& operator=(const OpenRelation&) = delete;

  [[nodiscard]] RelationData* get() const { return relation_; }
  RelationData* operator->() const { return relation_; }

 private:
  RelationData* relation_;
  Unwinding unwinding_;
};

// A row of a system cache; false when there is none.
class CachedRow {
 public:
  CachedRow(int cache, Datum key);
  CachedRow(int cache, Datum first_key, Datum second_key);
  ~CachedRow();
  CachedRow(const CachedRow&) = delete;
  CachedRow& operator=(const CachedRow&) = delete;

  explicit operator bool() const { return tuple_ != nullptr; }
  [[nodiscard]] HeapTupleData* tuple() const { return tuple_; }
  template <class Form>
  [[nodiscard]] const Form* form() const {
    return static_cast<const Form*>(fixedPart());
  }
  [[nodiscard]] std::optional<Datum> attribute(int number) const;

 private:
  [[nodiscard]] const void* fixedPart() const;

  int cache_;
  HeapTupleData* tuple_;
  Unwinding unwinding_;
};

// Visits the fixed part of each row that a system cache has under its first key.
void forEachCachedRow(int cache, Datum first_key, FunctionRef<void(const void*)> visit);

// The indexes that have all of the relation's rows. A cancelled REINDEX CONCURRENTLY leaves others.
std::vector<Oid> validIndexesOf(RelationData* relation);

// Makes a copy of a snapshot the active one.
class UseSnapshot {
 public:
  explicit UseSnapshot(SnapshotData* snapshot);
  ~UseSnapshot();
  UseSnapshot(const UseSnapshot&) = delete;
  UseSnapshot& operator=(const UseSnapshot&) = delete;

 private:
  Unwinding unwinding_;
};

// Keeps a snapshot, and so the rows that it sees.
class HeldSnapshot {
 public:
  explicit HeldSnapshot(SnapshotData* snapshot);
  ~HeldSnapshot();
  HeldSnapshot(const HeldSnapshot&) = delete;
  HeldSnapshot& operator=(const HeldSnapshot&) = delete;

  [[nodiscard]] SnapshotData* get() const { return snapshot_; }

 private:
  SnapshotData* snapshot_;
  Unwinding unwinding_;
};

// Makes a resource owner the current one for a scope.
class OwnedBy {
 public:
  explicit OwnedBy(ResourceOwnerData* owner);
  ~OwnedBy();
  OwnedBy(const OwnedBy&) = delete;
  OwnedBy& operator=(const OwnedBy&) = delete;

 private:
  ResourceOwnerData* previous_;
};

// Owns the temporary files that are opened under `use`. They last until it ends, through any rollback of a
// subtransaction, and are then removed unflushed, which cannot fail. It must end with its transaction.
class TemporaryFiles {
 public:
  TemporaryFiles();
  ~TemporaryFiles();
  TemporaryFiles(const TemporaryFiles&) = delete;
  TemporaryFiles& operator=(const TemporaryFiles&) = delete;

  [[nodiscard]] OwnedBy use() const { return OwnedBy(owner_); }

 private:
  ResourceOwnerData* owner_;
};

using Settings = std::vector<std::pair<std::string, std::string>>;

// Runs as a role, in a restricted operation, with a safe search_path and the given settings. Those of the
// session that could change a result unseen are put aside.
class AsRole {
 public:
  enum class Names { MayBeLookedUp, None };  // for one row, changing search_path costs more than the work

  explicit AsRole(Oid role, const Settings& settings = {}, Names names = Names::MayBeLookedUp);
  ~AsRole();
  AsRole(const AsRole&) = delete;
  AsRole& operator=(const AsRole&) = delete;

 private:
  Oid previous_role_ = 0;
  int previous_context_ = 0;
  int settings_level_;
  Unwinding unwinding_;
};

// Changes settings for a scope.
class WithSettings {
 public:
  explicit WithSettings(const Settings& settings);
  ~WithSettings();
  WithSettings(const WithSettings&) = delete;
  WithSettings& operator=(const WithSettings&) = delete;

 private:
  int level_;
  Unwinding unwinding_;
};

// Each runs `body`, and on an error rolls back and returns it.
[[nodiscard]] std::optional<Error> trySubtransaction(FunctionRef<void()> body);
[[nodiscard]] std::optional<Error> tryTransaction(FunctionRef<void()> body);

// The same in a subtransaction that is rolled back in any case, and so gives back the locks that it took.
[[nodiscard]] std::optional<Error> tryAside(FunctionRef<void()> body);

// For work that may fail and be done another way. An error that is only the moment's, such as a cancel or a
// lock timeout, is raised again after the rollback.
std::optional<Error> attempt(FunctionRef<void()> body);
std::optional<Error> attemptAside(FunctionRef<void()> body);

// Lets the active snapshot see what this transaction has written so far.
void seeOwnWrites();

}  // namespace kept::pg
