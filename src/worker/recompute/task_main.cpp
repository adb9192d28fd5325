// A rebuilder's own side: it takes one view's turn, and ends. If it writes nothing, the worker tries again.
#include "pg/locks.hpp"
#include "view/after_write.hpp"
#include "view/lifecycle.hpp"
#include "view/update.hpp"
#include "worker/recompute/recompute_task.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "postmaster/bgworker.h"

PGDLLEXPORT void kept_rebuilder_main(Datum argument);
}

namespace kept::worker {
namespace {

constexpr Timestamp kLongestWaitForBriefing = 30 * pg::kSecond;

bool awaitBriefing(feed::Station& station, feed::Errand& errand) {
  const Timestamp deadline = pg::clockNow() + kLongestWaitForBriefing;
  const auto for_this_process = [&] { return station.pid == MyBgworkerEntry->bgw_notify_pid; };
  const pg::Finally stop([] { feed::stopAwaiting(); });
  feed::Errand::Stage before = feed::Errand::Stage::Starting;
  if (!for_this_process() || !errand.stage.compare_exchange_strong(before, feed::Errand::Stage::Ready))
    return false;
  feed::pokeWorker(MyDatabaseId, station.name.data());
  while (errand.stage == feed::Errand::Stage::Ready && for_this_process() && pg::clockNow() < deadline)
    station.await(100);
  return errand.stage == feed::Errand::Stage::Briefed && for_this_process();
}

class HandedTurn {
 public:
  HandedTurn(engine::Program& program, catalog::Progress progress)
      : program_(program),
        before_(std::move(progress)),
        briefing_(readBriefing(MyBgworkerEntry->bgw_notify_pid, program.view, changes_)) {}

  void take() {
    if (briefing_.saved_by != before_.saved_by || briefing_.signature != program_.signature().hash) return;
    const pg::UseSnapshot snapshot(briefing_.version->snapshot());
    pg::seeOwnWrites();
    const Timestamp start = pg::clockNow();
    std::optional<pg::Error> error = briefing_.recompute ? std::nullopt : attempt(false);
    if (error) view::logFailedBatch(program_, *error);
    if (error || briefing_.recompute) error = attempt(true);
    if (!error) return;

    before_.state = catalog::State::Error;
    before_.error = error->report();
    before_.recompute_time = pg::clockNow() - start;
    before_.version = briefing_.version;  // so that only later changes make it try again
    catalog::announceProgress(program_.view, before_);
  }

 private:
  std::optional<pg::Error> attempt(bool recomputes) {
    pg::reportActivity((recomputes ? "recomputing " : "maintaining ") + program_.name);
    auto error = pg::trySubtransaction([&] { write(recomputes); });
    if (error && error->transient()) throw pg::Error(*error);
    return error;
  }

  void write(bool recomputes) {
    catalog::Progress progress = before_;
    const auto audience = briefing_.has_dependents ? store::Audience::Dependents : store::Audience::Nobody;
    {
      const pg::AsRole owner(program_.owner, program_.declaration.settings);
      const feed::Span nothing(nullptr, nullptr);
      FeedChanges changes(nothing, changes_);
      const view::Update update =
          recomputes ? view::recompute(program_, progress, briefing_.clock.now, audience, view::Rows::Present)
                     : view::advance(program_, progress, changes, briefing_.clock, audience);
      if (update.change) view::afterWrite({program_.view, program_.declaration, update.change.get()});
      if (update.change && !briefing_.has_dependents) progress.hidden_write = currentXid();
      progress.batches += update.wrote ? 1 : 0;
    }
    view::requireSameDefinition(program_);
    progress.state = before_.state == catalog::State::Ready || program_.unpreparedTables().empty()
                         ? catalog::State::Ready
                         : catalog::State::Hydrating;
    progress.error = {};
    progress.recomputes += recomputes ? 1 : 0;
    auto version = std::make_shared<Version>(*briefing_.version);
    version->signAsBatch();
    progress.version = version;
    progress.lsn = briefing_.lsn;
    progress.last_refreshed = briefing_.clock.now;
    catalog::announceProgress(program_.view, progress);
  }

  engine::Program& program_;
  catalog::Progress before_;
  feed::Transaction changes_;
  Briefing briefing_;
};

// It waits for the view's lock while it holds no other, and for no lock after that.
void runErrand(feed::Station& station, feed::Errand& errand) {
  const Oid view = errand.view;
  {
    const auto patient = pg::lockPatience(0);
    pg::call(LockRelationOid, view, ExclusiveLock);
  }
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || declaration->maintain != catalog::Maintain::Async) return;
  const std::unique_ptr<engine::Program> program = engine::Program::load(view, *declaration);
  program->bindStates();
  feed::registerFill(program->leaves());
  if (awaitBriefing(station, errand)) HandedTurn(*program, catalog::progressOf(view)).take();
}

}  // namespace
}  // namespace kept::worker

void kept_rebuilder_main(Datum argument) {
  using namespace kept::worker;  // NOLINT(google-build-using-namespace)
  kept::pg::entry([&] {
    kept::pg::connectChild();
    kept::view::readFailedViews();
    kept::feed::Station& station = kept::feed::stations()[argument / kept::feed::Station::kMostErrands];
    const auto error = kept::pg::tryTransact(
        [&] { runErrand(station, station.errands.at(argument % kept::feed::Station::kMostErrands)); });
    if (error && !error->transient()) throw kept::pg::Error(*error);
    kept::pg::reportActivity("");
  });
}
