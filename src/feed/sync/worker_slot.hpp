// The shared memory through which sessions, the launcher and the workers reach each other. None of it
// decides whether a row is right: it wakes workers, and tells sessions how far they have come.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <span>
#include <string>
#include <vector>

#include "pg/error.hpp"

struct Latch;

namespace kept::feed {

// A set of relations that may hold too many.
inline constexpr std::size_t kBuckets = 1024;
using Buckets = std::bitset<kBuckets>;
inline std::size_t bucketOf(Oid relation) { return (relation * 2654435761U) >> 22U; }

using Ticket = std::uint64_t;

// A view that is not at its worker's version.
struct Laggard {
  Oid view;
  Buckets buckets;  // itself and all that it reads, also through other kept views
  Ticket served;
  Lsn version;
  Timestamp since;
  Oid blocked_on;  // a relation that the worker cannot lock, and the mode that it wants
  int lock_mode;
};

enum class Phase {
  Starting,
  NoProcess,
  Stopped,  // by an error or a signal; the launcher starts it again
  NotLogical,
  NoSlot,
  MakingSlot,
  CatchingUp,  // in its first round with a new slot
  Running,
};

// A view's turn that its worker has handed to a rebuilder.
struct Errand {
  enum class Stage { Starting, Ready, Briefed, CalledOff };

  std::atomic<Oid> view;
  std::atomic<Stage> stage;
};

// A worker's place. It outlives the worker's process, until there is nothing left to keep.
struct Station {
  static constexpr std::size_t kMostLaggards = 512;
  static constexpr std::size_t kMostErrands = 2;

  std::atomic<Oid> database;  // none while the place is free
  std::array<char, 64> name;
  std::atomic<int> pid;
  std::atomic<Latch*> latch;
  std::atomic<Phase> phase;
  std::atomic<bool> listening;              // whether a commit should set the latch
  std::atomic<bool> read_ahead;             // whether an open transaction has logged much that concerns it
  std::atomic<std::uint64_t> pokes;         // each asks it to look for views again
  std::atomic<Timestamp> forewarned_until;  // of a commit that will be waited for
  std::atomic<int> restoring;               // the session that last restored a part of a view
  std::atomic<int> awaited_restore;         // the session for whose end the restored views wait
  std::atomic<bool> lacks_restorer;         // as no process is free
  std::atomic<bool> review_due;             // of the database's immediate views
  std::atomic<Ticket> requested;
  std::atomic<Ticket> checkpoint_for;  // a ticket that is served only with a checkpoint

  std::array<Errand, kMostErrands> errands;

  // Commits that changed the catalog, and how many of them `watched` has taken in.
  std::atomic<std::uint64_t> catalog_commits;
  std::atomic<std::uint64_t> catalog_commits_followed;

  // For each bucket: whether a view reads it, and when it was first written since the present round
  // began, or before that.
  std::array<std::atomic<bool>, kBuckets> watched;
  std::array<std::atomic<Timestamp>, kBuckets> pending;
  std::array<std::atomic<Timestamp>, kBuckets> taken;

  // The rest needs SharedLock.
  Buckets urged;  // views that someone is waiting for, whatever their kept.max_lag
  std::atomic<Ticket>
      served;                 // all that was committed before this ticket was drawn is in the views, but for:
  std::size_t laggard_count;  // may be more than are listed
  std::array<Laggard, kMostLaggards> laggard_list;
  Lsn version;
  std::array<char, 256> error;  // that ended its last process, until a round succeeds

  [[nodiscard]] std::span<const Laggard> laggards() const {
    return {laggard_list.data(), std::min(laggard_count, kMostLaggards)};
  }
  void wake() const noexcept;
  void announce();                // to those who wait
  void await(long milliseconds);  // returns at an announcement, or at once the first time
};

class SharedLock {
 public:
  SharedLock();
  ~SharedLock();
  SharedLock(const SharedLock&) = delete;
  SharedLock& operator=(const SharedLock&) = delete;
};

void requestSharedMemory();
bool isPreloaded();
std::span<Station> stations() noexcept;
std::vector<Station*> stationsOf(Oid database);
Station* findStation(Oid database, const std::string& name);
enum class Poke {
  Views,    // they may have changed
  Restore,  // this session has restored a part of one
  Visit,    // what their rows rest on may have changed, with no statement in their database
};

// Has the launcher start the worker, or the running one look for views. Null if there is no room.
Station* pokeWorker(Oid database, const char* name, Poke reason = Poke::Views) noexcept;
void stopAwaiting();

// Counts the views that a worker has left to another. Its answer then says nothing of them.
std::atomic<std::uint64_t>& handovers() noexcept;

void setLauncher(Latch* latch);
void wakeLauncher() noexcept;
void askToLookForDatabases() noexcept;
bool takeRequestToLookForDatabases();
void askToVisitAgain() noexcept;  // every database, as after a start
bool takeRequestToVisitAgain();

// A fill registers what it reads before it takes its snapshot, so that workers retain the changes that
// follow. It ends with its transaction. If there is no room, the view is recomputed later instead.
void registerFill(const std::vector<Oid>& relations);
void endFills() noexcept;
std::uint64_t fillGeneration();
std::vector<Oid> relationsBeingFilledFrom();

// No worker starts in a database while some transaction needs it to itself.
void suspendWorkers(Oid database);
void endSuspensions() noexcept;
bool isSuspended(Oid database);  // needs SharedLock

// A commit that does not wait for its flush can be visible before it can be decoded.
struct UnflushedCommits {
  std::atomic<std::uint64_t> started;
  std::atomic<std::uint64_t> finished;
};
UnflushedCommits& unflushedCommits() noexcept;

}  // namespace kept::feed
