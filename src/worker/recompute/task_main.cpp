// A recompute task's own side: it takes one view's turn, and ends. If it writes nothing, the worker tries
// again.
#include "pg/locks.hpp"
#include "view/lifecycle.hpp"
#include "view/writer.hpp"
#include "worker/recompute/recompute_task.hpp"

#include "pg/postgres.hpp"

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
    std::optional<pg::Error> error = attempt(handoff_.cause);
    if (error && handoff_.cause == view::Cause::Batch) {
      view::logFailedBatch(program_, *error);
      error = attempt(view::Cause::FailedBatch);
    }
    if (!error) return;

    before_.state = catalog::State::Error;
    before_.error = error->report();
    before_.recompute_time = pg::clockNow() - start;
    before_.version = handoff_.version;  // so that only later changes make it try again
    catalog::announceProgress(program_.view, before_);
  }

 private:
  std::optional<pg::Error> attempt(view::Cause cause) {
    pg::reportActivity((cause == view::Cause::Batch ? "maintaining " : "recomputing ") + program_.name);
    return pg::attempt([&] { write(cause); });
  }

  void write(view::Cause cause) {
    view::Writer writer(
        program_, before_,
        handoff_.has_dependents ? store::WalVisibility::Logged : store::WalVisibility::Hidden);
    auto version = std::make_shared<Version>(*handoff_.version);
    writer.setVersion(version, handoff_.lsn, handoff_.clock.now);
    {
      const pg::AsRole owner(program_.owner, program_.declaration.settings);
      const feed::Span nothing(nullptr, nullptr);
      FeedChanges changes(nothing, changes_);
      engine::Engine engine(program_, &changes, handoff_.clock);
      cause == view::Cause::Batch ? writer.advance(engine) : writer.recompute(cause, handoff_.clock.now);
      writer.publish();
    }
    view::requireSameDefinition(program_);
    version->signAsBatch();
    catalog::Progress& progress = writer.progress;
    progress.batches += writer.wrote() ? 1 : 0;
    progress.state = before_.state == catalog::State::Ready || program_.unpreparedTables().empty()
                         ? catalog::State::Ready
                         : catalog::State::Hydrating;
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
  program->storage.bind();
  feed::registerFill(program->leaves());
  if (awaitHandoff(worker_slot, task_slot)) HandedWork(*program, catalog::progressOf(view)).take();
}

void runRecomputeTask(Datum number) {
  pg::connectTask();
  view::readFailedViews();
  feed::WorkerSlot& worker_slot = feed::workerSlots()[number / feed::WorkerSlot::kMostTaskSlots];
  feed::TaskSlot& task_slot = worker_slot.task_slots.at(number % feed::WorkerSlot::kMostTaskSlots);
  pg::tolerateTransient(pg::tryTransact([&] { takeOverView(worker_slot, task_slot); }));
  pg::reportActivity("");
}

}  // namespace

const pg::TaskKind kRecomputeTask{"pg_kept rebuilder", runRecomputeTask};

}  // namespace kept::worker
