// A recompute task's own side: it takes one view's turn, and ends. If it writes nothing, the worker tries
// again.
#include "pg/locks.hpp"
#include "view/after_write.hpp"
#include "view/lifecycle.hpp"
#include "view/update.hpp"
#include "worker/recompute/recompute_task.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "postmaster/bgworker.h"
}

namespace kept::worker {
namespace {

constexpr Timestamp kLongestWaitForHandoff = 30 * pg::kSecond;

bool awaitHandoff(feed::WorkerSlot& worker_slot, feed::TaskSlot& task_slot) {
  const Timestamp deadline = pg::clockNow() + kLongestWaitForHandoff;
  const auto for_this_process = [&] { return worker_slot.pid == MyBgworkerEntry->bgw_notify_pid; };
  const pg::Finally stop([] { feed::stopAwaiting(); });
  feed::TaskSlot::Stage before = feed::TaskSlot::Stage::Starting;
  if (!for_this_process() || !task_slot.stage.compare_exchange_strong(before, feed::TaskSlot::Stage::Ready))
    return false;
  feed::notifyWorker(MyDatabaseId, worker_slot.name.data());
  while (task_slot.stage == feed::TaskSlot::Stage::Ready && for_this_process() && pg::clockNow() < deadline)
    worker_slot.await(100);
  return task_slot.stage == feed::TaskSlot::Stage::HandedOff && for_this_process();
}

class HandedWork {
 public:
  HandedWork(engine::Program& program, catalog::Progress progress)
      : program_(program),
        before_(std::move(progress)),
        handoff_(readHandoff(MyBgworkerEntry->bgw_notify_pid, program.view, changes_)) {}

  void take() {
    if (handoff_.saved_by != before_.saved_by || handoff_.signature != program_.signature().hash) return;
    const pg::UseSnapshot snapshot(handoff_.version->snapshot());
    pg::seeOwnWrites();
    const Timestamp start = pg::clockNow();
    std::optional<pg::Error> error = handoff_.recompute ? std::nullopt : attempt(false);
    if (error) view::logFailedBatch(program_, *error);
    if (error || handoff_.recompute) error = attempt(true);
    if (!error) return;

    before_.state = catalog::State::Error;
    before_.error = error->report();
    before_.recompute_time = pg::clockNow() - start;
    before_.version = handoff_.version;  // so that only later changes make it try again
    catalog::announceProgress(program_.view, before_);
  }

 private:
  std::optional<pg::Error> attempt(bool recomputes) {
    pg::reportActivity((recomputes ? "recomputing " : "maintaining ") + program_.name);
    auto error = pg::attempt([&] { write(recomputes); });
    return error;
  }

  void write(bool recomputes) {
    catalog::Progress progress = before_;
    const auto visibility =
        handoff_.has_dependents ? store::WalVisibility::Logged : store::WalVisibility::Hidden;
    {
      const pg::AsRole owner(program_.owner, program_.declaration.settings);
      const feed::Span nothing(nullptr, nullptr);
      FeedChanges changes(nothing, changes_);
      const view::Update update =
          recomputes
              ? view::recompute(program_, progress, handoff_.clock.now, visibility, view::Rows::Present)
              : view::advance(program_, progress, changes, handoff_.clock, visibility);
      if (update.change) view::afterWrite({program_.view, program_.declaration, update.change.get()});
      if (update.change && !handoff_.has_dependents) progress.hidden_write = currentXid();
      progress.batches += update.wrote ? 1 : 0;
    }
    view::requireSameDefinition(program_);
    progress.state = before_.state == catalog::State::Ready || program_.unpreparedTables().empty()
                         ? catalog::State::Ready
                         : catalog::State::Hydrating;
    progress.error = {};
    progress.recomputes += recomputes ? 1 : 0;
    auto version = std::make_shared<Version>(*handoff_.version);
    version->signAsBatch();
    progress.version = version;
    progress.lsn = handoff_.lsn;
    progress.last_refreshed = handoff_.clock.now;
    catalog::announceProgress(program_.view, progress);
  }

  engine::Program& program_;
  catalog::Progress before_;
  feed::Transaction changes_;
  Handoff handoff_;
};

// It waits for the view's lock while it holds no other, and for no lock after that.
void takeOverView(feed::WorkerSlot& worker_slot, feed::TaskSlot& task_slot) {
  const Oid view = task_slot.view;
  {
    const auto patient = pg::lockTimeout(0);
    pg::call(LockRelationOid, view, ExclusiveLock);
  }
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || declaration->maintain != catalog::Maintain::Async) return;
  const std::unique_ptr<engine::Program> program = engine::Program::load(view, *declaration);
  program->bindStates();
  feed::registerFill(program->leaves());
  if (awaitHandoff(worker_slot, task_slot)) HandedWork(*program, catalog::progressOf(view)).take();
}

void runRecomputeTask(Datum number) {
  pg::connectTask();
  view::readFailedViews();
  feed::WorkerSlot& worker_slot = feed::workerSlots()[number / feed::WorkerSlot::kMostTaskSlots];
  feed::TaskSlot& task_slot = worker_slot.task_slots.at(number % feed::WorkerSlot::kMostTaskSlots);
  const auto error = pg::tryTransact([&] { takeOverView(worker_slot, task_slot); });
  if (error && !error->transient()) throw pg::Error(*error);
  pg::reportActivity("");
}

}  // namespace

const pg::TaskKind kRecomputeTask{"pg_kept rebuilder", runRecomputeTask};

}  // namespace kept::worker
