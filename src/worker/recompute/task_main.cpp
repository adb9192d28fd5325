// A recompute task's own side: it takes one view's turn, and ends. If it writes nothing, the worker tries
// again.
#include "pg/locks.hpp"
#include "view/failures.hpp"
#include "view/writer.hpp"
#include "worker/recompute/recompute_task.hpp"

#include "pg/postgres.hpp"

namespace kept::worker {
namespace {

constexpr Timestamp kLongestWaitForHandoff = 30 * pg::kSecond;

bool awaitHandoff(feed::WorkerSlot& worker_slot, feed::TaskSlot& task_slot) {
  const Timestamp deadline = pg::clockNow() + kLongestWaitForHandoff;
  const auto for_this_process = [&] { return worker_slot.pid == pg::taskStarter(); };
  const pg::Finally stop([] { feed::stopAwaiting(); });
  feed::TaskSlot::Stage before = feed::TaskSlot::Stage::Starting;
  if (!for_this_process() || !task_slot.stage.compare_exchange_strong(before, feed::TaskSlot::Stage::Ready))
    return false;
  feed::notifyWorker(MyDatabaseId, worker_slot.name.data());
  while (task_slot.stage == feed::TaskSlot::Stage::Ready && for_this_process() && pg::clockNow() < deadline)
    worker_slot.await(100);
  return task_slot.stage == feed::TaskSlot::Stage::HandedOff && for_this_process();
}

void doHandedWork(engine::Program& program, const catalog::Progress& before,
                  const std::optional<engine::Turnover>& turnover) {
  feed::Transaction rows;
  const Handoff handoff = readHandoff(pg::taskStarter(), program.view, rows);
  if (handoff.saved_by != before.saved_by || handoff.signature != program.signature().hash) return;
  if (handoff.cause == view::Cause::Batch && !turnover) return;
  const pg::UseSnapshot snapshot(handoff.version->snapshot());
  pg::seeOwnWrites();
  const auto write = [&](view::Cause cause) {
    pg::reportActivity((cause == view::Cause::Batch ? "maintaining " : "recomputing ") + program.name);
    view::Writer writer(program, before,
                        handoff.has_dependents ? store::WalVisibility::Logged : store::WalVisibility::Hidden);
    writer.setBatch(std::make_shared<Version>(*handoff.version), handoff.lsn, handoff.clock.now);
    const pg::AsRole owner(program.owner, program.declaration.settings);
    const feed::Span nothing(nullptr, nullptr);
    FeedChanges writes(nothing, rows);
    engine::TurnoverChanges changes(turnover, writes);
    engine::Engine engine(program, &changes, handoff.clock);
    cause == view::Cause::Batch ? writer.advance(engine) : writer.recompute(cause, handoff.clock.now);
    view::noteProgram(program, writer.progress.stateless, writer.progress);
    writer.finish(view::Save::Announce);
  };
  const auto attempt = [&](view::Cause cause) {
    return pg::attempt([&] {
      write(cause);
      view::requireSameDefinition(program);
    });
  };
  const Timestamp start = pg::clockNow();
  std::optional<pg::Error> error = attempt(handoff.cause);
  if (error && handoff.cause == view::Cause::Batch) {
    view::logFailedBatch(program, *error);
    error = attempt(view::Cause::FailedBatch);
  }
  if (!error) return;
  catalog::Progress failed = before;
  failed.recompute_time = pg::clockNow() - start;
  failed.version = handoff.version;  // so that only later changes make it try again
  view::saveFailure(program.view, failed, error->report());
}

// It waits for the view's lock while it holds no other, and for no lock after that.
void takeOverView(feed::WorkerSlot& worker_slot, feed::TaskSlot& task_slot) {
  const Oid view = task_slot.view;
  {
    const auto patient = pg::lockTimeout(0);
    pg::call(LockRelationOid, view, ExclusiveLock);
  }
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || !declaration->maintain.hasWorker()) return;
  const std::unique_ptr<engine::Program> program = engine::Program::load(view, *declaration);
  program->storage.bind();
  feed::registerFill(program->leaves());
  const catalog::Progress progress = catalog::progressOf(view);
  const auto turnover = engine::turnoverSince(*program, progress);
  if (awaitHandoff(worker_slot, task_slot)) doHandedWork(*program, progress, turnover);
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
