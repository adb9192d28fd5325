// One round of a worker: a batch that moves its views to one new version, in one transaction.
#pragma once

#include "view/update.hpp"
#include "worker/staleness_tracker.hpp"
#include "worker/stream.hpp"

namespace kept::worker {

extern bool recompute_when_cheaper;

class Round {
 public:
  // `written` are the buckets that sessions said they wrote. With `tick` the clock moves in any case.
  Round(const feed::Station& station, Roster& roster, Stream& stream, NoteTaker& notes,
        const feed::Buckets& written, bool tick)
      : station_(station), roster_(roster), stream_(stream), notes_(notes), written_(written), tick_(tick) {}

  // False if it was put off, in the hope that in a moment no view need be left behind.
  bool run();
  [[nodiscard]] bool didWork() const { return did_work_; }
  // Whether no other transaction has ended since its snapshot.
  [[nodiscard]] bool sawEveryCommit() const;

 private:
  struct Work {
    Member* member;
    catalog::Progress progress;
    view::Update update;
    bool saved = false;
  };

  // round.cpp
  void attempt();
  void takeVersion();
  void apply(Member& member);
  void finishWrites();
  void blame(const pg::Error& error);
  void brief(Member& member);
  void conclude();

  // turns.cpp
  bool decideTurns();
  Turn turnOf(Member& member);
  bool isDue(Member& member);
  bool isSievedOut(Member& member);
  Turn blocked(Member& member);
  bool lock(Member& member);
  const feed::Span& spanOf(const Member& member);
  bool needsRecompute(Member& member);
  bool prefersRecompute(Member& member);
  [[nodiscard]] bool mayUseRebuilder(const Member& member) const;
  [[nodiscard]] bool holdsUpOthers(const Member& member, bool recomputing) const;

  const feed::Station& station_;
  Roster& roster_;
  Stream& stream_;
  NoteTaker& notes_;
  feed::Buckets written_;
  bool tick_;
  bool did_work_ = false;
  bool any_overran_ = false;
  std::set<const Member*> refused_;  // for this round, after an error that was not their own

  // Of the present attempt.
  struct Attempt {
    SnapshotData* snapshot = nullptr;
    std::shared_ptr<Version> version{};
    Lsn lsn = 0;
    Timestamp now = 0;
    std::uint64_t completions = 0;  // of transactions, by the snapshot and then with its own
    std::map<const Version*, feed::Span> spans{};
    std::set<const Member*> locked{};
    feed::Transaction own{};
    feed::Buckets written{};  // known only if a sink wrote
    std::vector<Work> work{};
    bool put_off = false;
    Member* current = nullptr;
    bool recomputing = false;
  } at_;
};

}  // namespace kept::worker
