// A rebuilder's own side: it takes one view's turn, and ends. If it writes nothing, the worker tries again.
#include "maintain/lifecycle.hpp"
#include "maintain/update/after_write.hpp"
#include "maintain/update/update.hpp"
#include "maintain/worker/rebuilder.hpp"
#include "pg/locks.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "postmaster/bgworker.h"

PGDLLEXPORT void kept_rebuilder_main(Datum argument);
}

namespace kept::maintain {
namespace {

constexpr Timestamp kLongestWaitForBriefing = 30 * kSecond;

bool awaitBriefing(Station& station, Errand& errand) {
  const Timestamp deadline = clockNow() + kLongestWaitForBriefing;
  const auto for_this_process = [&] { return station.pid == MyBgworkerEntry->bgw_notify_pid; };
  const pg::Finally stop([] { stopAwaiting(); });
  Errand::Stage before = Errand::Stage::Starting;
  if (!for_this_process() || !errand.stage.compare_exchange_strong(before, Errand::Stage::Ready))
    return false;
  pokeWorker(MyDatabaseId, station.name.data());
  while (errand.stage == Errand::Stage::Ready && for_this_process() && clockNow() < deadline)
    station.await(100);
  return errand.stage == Errand::Stage::Briefed && for_this_process();
}

class HandedTurn {
 public:
  HandedTurn(Program& program, Progress progress)
      : program_(program),
        before_(std::move(progress)),
        briefing_(readBriefing(MyBgworkerEntry->bgw_notify_pid, program.view, changes_)) {}

  void take() {
    if (briefing_.saved_by != before_.saved_by || briefing_.signature != program_.signature().hash) return;
    const pg::UseSnapshot snapshot(briefing_.version->snapshot());
    pg::seeOwnWrites();
    const Timestamp start = clockNow();
    std::optional<pg::Error> error = briefing_.recompute ? std::nullopt : attempt(false);
    if (error) logFailedBatch(program_, *error);
    if (error || briefing_.recompute) error = attempt(true);
    if (!error) return;

    before_.state = State::Error;
    before_.error = error->report();
    before_.recompute_time = clockNow() - start;
    before_.version = briefing_.version;  // so that only later changes make it try again
    announceProgress(program_.view, before_);
  }

 private:
  std::optional<pg::Error> attempt(bool recomputes) {
    reportActivity((recomputes ? "recomputing " : "maintaining ") + program_.name);
    auto error = pg::trySubtransaction([&] { write(recomputes); });
    if (error && error->transient()) throw pg::Error(*error);
    return error;
  }

  void write(bool recomputes) {
    Progress progress = before_;
    const auto audience = briefing_.has_dependents ? store::Audience::Dependents : store::Audience::Nobody;
    {
      const pg::AsRole owner(program_.owner, program_.declaration.settings);
      const feed::Span nothing(nullptr, nullptr);
      FeedChanges changes(nothing, changes_);
      const Update update = recomputes
                                ? recompute(program_, progress, briefing_.clock.now, audience, Rows::Present)
                                : advance(program_, progress, changes, briefing_.clock, audience);
      if (update.change) afterWrite({program_.view, program_.declaration, update.change.get()});
      if (update.change && !briefing_.has_dependents) progress.hidden_write = feed::currentXid();
      progress.batches += update.wrote ? 1 : 0;
    }
    requireSameDefinition(program_);
    progress.state = before_.state == State::Ready || program_.unpreparedTables().empty() ? State::Ready
                                                                                          : State::Hydrating;
    progress.error = {};
    progress.recomputes += recomputes ? 1 : 0;
    auto version = std::make_shared<feed::Version>(*briefing_.version);
    version->signAsBatch();
    progress.version = version;
    progress.lsn = briefing_.lsn;
    progress.last_refreshed = briefing_.clock.now;
    announceProgress(program_.view, progress);
  }

  Program& program_;
  Progress before_;
  feed::Transaction changes_;
  Briefing briefing_;
};

// It waits for the view's lock while it holds no other, and for no lock after that.
void runErrand(Station& station, Errand& errand) {
  const Oid view = errand.view;
  {
    const auto patient = pg::lockPatience(0);
    pg::call(LockRelationOid, view, ExclusiveLock);
  }
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || declaration->maintain != catalog::Maintain::Async) return;
  const std::unique_ptr<Program> program = Program::load(view, *declaration);
  program->bindStates();
  registerFill(program->leaves());
  if (awaitBriefing(station, errand)) HandedTurn(*program, progressOf(view)).take();
}

}  // namespace
}  // namespace kept::maintain

void kept_rebuilder_main(Datum argument) {
  using namespace kept::maintain;  // NOLINT(google-build-using-namespace)
  kept::pg::entry([&] {
    connectChild();
    readFailedViews();
    Station& station = stations()[argument / Station::kMostErrands];
    const auto error =
        tryTransact([&] { runErrand(station, station.errands.at(argument % Station::kMostErrands)); });
    if (error && !error->transient()) throw kept::pg::Error(*error);
    reportActivity("");
  });
}
