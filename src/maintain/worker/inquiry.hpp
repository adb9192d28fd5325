// A session that has computed rows which no worker can see yet asks one what has changed since.
//
// It has registered a fill, so the worker retains those changes. The answer is a briefing from a round that
// began after the question, and so is of a version that none of the worker's views had passed by then.
#pragma once

#include "maintain/worker/briefing.hpp"
#include "maintain/worker/stream.hpp"

namespace kept::maintain {

// For the session: the changes of all that it has registered. Nothing if the worker cannot tell in time.
// The session must have held a snapshot since `since`.
std::optional<Briefing> inquire(const std::string& worker, const feed::Version& since, Timestamp timeout,
                                feed::Transaction& changes);

// For the worker.
class Inquiries {
 public:
  explicit Inquiries(Station& station) : station_(station) {}

  // Before a round.
  void take();
  [[nodiscard]] bool due() const { return since_ != nullptr; }
  // After it. The roster must have been refreshed since, to know of every hidden write that the round saw.
  void answer(const Stream& stream, const Roster& roster);

 private:
  Station& station_;
  std::uint64_t number_ = 0;
  std::vector<Oid> relations_;
  feed::VersionPtr since_;
  bool has_file_ = false;
};

void eraseAnswer();

}  // namespace kept::maintain
