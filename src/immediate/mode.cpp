#include "immediate/mode.hpp"

#include "immediate/capture/captured.hpp"
#include "immediate/capture/triggers.hpp"
#include "immediate/limits.hpp"
#include "immediate/review.hpp"
#include "immediate/settle.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/names.hpp"
#include "view/consumer.hpp"
#include "view/mode.hpp"

namespace kept::immediate {
namespace {

class ImmediateMode final : public view::Mode {
  [[nodiscard]] catalog::Maintain maintain() const override { return catalog::kImmediate; }

  void check(const engine::Program& program, const std::string& name) override {
    checkSources(program, name);
  }

  pg::Locks locksToAttach(Oid view, const Query* query) override {
    return immediate::locksToAttach(view, query);
  }

  // In the midst of a write, the fill sees rows whose triggers are yet to fire.
  void aroundRefresh(Oid view, FunctionRef<void()> refresh) override {
    const bool amid_write = pg::isWriting() || anyCaptured();
    refresh();
    if (amid_write) recomputeLater(view);
    settle();
  }

  // The triggers are in place, and writers that did not fire them are gone, before the snapshot.
  bool attach(const engine::Program& program, const catalog::Progress& progress) override {
    checkSources(program, pg::relationName(program.view));
    return immediate::attach(program.view, progress);
  }

  void leave(Oid view, const catalog::Progress& progress) override {
    if (!wasMaintained(progress)) return;
    refuseIfBuiltOn(view);
    reviewLater(view);
  }

  void forget(Oid view) override { reviewLater(view); }
  bool needsReview() override { return anyOutdated(); }
  void reviewAtCommit() override { reviewAllLater(); }
};

// The immediate views that are built on one. Those of a worker learn of its change from the feed.
class Dependents final : public view::Consumer {
  bool follow(const view::Change& change) override {
    if (!change.declaration.maintain.isKeptByWriters()) return false;
    const SessionViewPtr loaded = change.cause == view::Cause::Batch ? findLoaded(change.view) : nullptr;
    for (const Oid dependent : loaded != nullptr ? loaded->dependents : dependentsOf(change.view))
      pass(change, dependent);
    return false;
  }

  static void pass(const view::Change& change, Oid dependent) {
    const SessionViewPtr reader = enter(dependent);
    if (!reader) return;
    if (reader->outdated || reader->failed) return recomputeLater(dependent);
    if (change.rows == nullptr || !reader->attributes.contains(change.view)) return;
    Captured* captured = capturedFor(dependent);
    change.rows->forEach([&](Row row, Weight weight) { captured->add(change.view, row, weight); });
  }
};

}  // namespace

void addMode() {
  view::modes.push_back(std::make_unique<ImmediateMode>());
  view::consumers.push_back(std::make_unique<Dependents>());
}

}  // namespace kept::immediate
