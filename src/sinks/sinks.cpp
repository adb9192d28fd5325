// Invariant: a local target that has no mark equals its view in every snapshot. One that has a mark
// is left alone until it has been compared whole, with the view's writers kept out.
#include "sinks/sinks.hpp"

#include "catalog/columns.hpp"
#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/families.hpp"
#include "catalog/tables/system_table.hpp"
#include "feed/sync/commit.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "query/upstream.hpp"
#include "sinks/backlog.hpp"
#include "sinks/origin.hpp"
#include "sinks/sink_task.hpp"
#include "view/consumer.hpp"

#include "pg/postgres.hpp"

namespace kept::sinks {
namespace {

using catalog::Declaration;
using catalog::DeclaredSink;

// Beyond this, to compare the whole target is cheaper than a round trip for each row.
constexpr std::size_t kMostQueuedRows = 100'000;

void followChange(Oid view, const Declaration& declaration, const DeclaredSink& declared, RowBag* change) {
  const std::optional<Mark> mark = markOf(view, declared);
  if (mark && mark->held) return;
  if (isForeign(declared) && (change == nullptr || change->size() > kMostQueuedRows)) {
    queueEverything(view, declared.name);
    return callSinkTaskAtCommit();
  }
  const Sink sink = openSink(view, declaration, declared);
  if (change == nullptr) {
    const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
    makeEqual(sink, allRows(sink));
    return eraseMarks(view, sink.name);
  }
  const Rows projected(sink.from);
  change->forEach(*projected.bag);  // changes to the view's other columns cancel out
  if (projected.bag->size() == 0) return;
  if (sink.foreign) {
    queueKeys(sink, *projected.bag);
    callSinkTaskAtCommit();
  } else if (!mark) {
    // Two writers with rows of one key would each miss the other's.
    if (declaration.maintain.isKeptByWriters() && !containsTrustedKey(view, declared.key))
      pg::call(LockRelationOid, sink.target, ShareRowExclusiveLock);
    const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
    writeRows(sink, rowsForChange(sink, projected));
  }
}

void writeOrMark(Oid view, const DeclaredSink& declared, FunctionRef<void()> write) {
  const auto failure = pg::attempt(write);
  if (!failure) return;
  if (markOf(view, declared).value_or(Mark{}).error.empty()) {
    // The text may quote the target, and an immediate view's writer may be anyone.
    const bool is_owner = pg::call(has_privs_of_role, GetOuterUserId(), pg::relationOwner(view));
    pg::warn(
        {failure->code(),
         "sink \"" + declared.name + "\" has failed" + (is_owner ? std::string(": ") + failure->what() : ""),
         "", "It will be tried again. kept.sinks shows its state."});
    addMark(view, declared.name, {failure->what()});
    feed::notifyWorkerAtCommit();
  }
  if (isForeign(declared)) queueEverything(view, declared.name);
  callSinkTaskAtCommit();
}

void startOver(Oid view, const Declaration& declaration, const DeclaredSink& sink) {
  const pg::AsRole owner(pg::relationOwner(view), declaration.settings);
  if (isForeign(sink)) addMark(view, sink.name, {});
  writeOrMark(view, sink, [&] { followChange(view, declaration, sink, nullptr); });
}

bool readsOnlyEmptyTables(Oid view) {
  bool any = false;
  for (const Oid relation : query::upstreamOf(query::storedQuery(view))) {
    if (pg::call(get_rel_relkind, relation) != RELKIND_RELATION) continue;
    const pg::OpenRelation table(relation, AccessShareLock);
    if (pg::call(RelationGetNumberOfBlocksInFork, table.get(), MAIN_FORKNUM) > 0) return false;
    any = true;
  }
  return any;
}

bool mayBeTarget(Oid relation) {
  return catalog::isTable(relation) && pg::call(get_rel_persistence, relation) != RELPERSISTENCE_TEMP;
}

// Also those into its ancestors.
catalog::ViewSinks sinksInto(Oid table) {
  if (!mayBeTarget(table) || IsBinaryUpgrade || !catalog::hasSystemTable("sink_queue")) return {};
  catalog::ViewSinks sinks = catalog::allSinks();
  if (sinks.empty() || catalog::versionMismatch()) return {};
  std::set<Oid> tables;
  catalog::addWithAncestors(table, tables);
  std::erase_if(
      sinks, [&](const auto& each) { return !tables.contains(catalog::boundRelation(each.second.target)); });
  return sinks;
}

void eraseBacklog(Oid view, const std::string& sink) {
  eraseQueued(view, sink);
  eraseMarks(view, sink);
}

void endSinksInto(Oid table, Oid view) {
  const auto writes = [&](const DeclaredSink& sink) { return catalog::boundRelation(sink.target) == table; };
  std::vector<DeclaredSink> ended;
  catalog::amendDeclaration(view, [&](Declaration& declaration) {
    ended = declaration.sinks;
    std::erase_if(ended, std::not_fn(writes));
    return std::erase_if(declaration.sinks, writes) > 0;
  });
  for (const DeclaredSink& sink : ended) {
    pg::notice(
        {.message = "sink \"" + sink.name + "\" ends with its target " + pg::quotedRelationName(table)});
    eraseBacklog(view, sink.name);
    setOrigin(view, sink.name, "");
  }
}

class SinkConsumer final : public view::Consumer {
  // Only a lock or a cancel makes it raise: a target's error becomes its sink's.
  bool follow(const view::Change& change) override {
    if (!change.any()) return false;
    const Lsn before = XactLastRecEnd;
    for (const DeclaredSink& declared : change.declaration.sinks)
      writeOrMark(change.view, declared,
                  [&] { followChange(change.view, change.declaration, declared, change.rows); });
    return XactLastRecEnd != before;
  }

  void restored(Oid view) override {
    for (const DeclaredSink& sink : catalog::requireDeclaration(view).sinks) {
      eraseBacklog(view, sink.name);
      addMark(view, sink.name, {.held = true});
    }
  }

  // An earlier release noted no origin, so this database is taken for it.
  void repair(Oid view) override {
    const Declaration declaration = catalog::requireDeclaration(view);
    for (const DeclaredSink& sink : declaration.sinks) {
      setOrigin(view, sink.name, presentOrigin());
      if (pg::isPopulated(view) && !isHeld(view, sink)) startOver(view, declaration, sink);
    }
  }
};

}  // namespace

void addConsumer() { view::consumers.push_back(std::make_unique<SinkConsumer>()); }

void releaseIfLoaded(Oid view) {
  const Declaration declaration = catalog::requireDeclaration(view);
  for (const DeclaredSink& sink : declaration.sinks) {
    if (!isHeld(view, sink) || isAway(view, sink)) continue;
    if (readsOnlyEmptyTables(view)) {
      pg::warn({ERRCODE_WARNING,
                "sink \"" + sink.name + "\" is paused, as its view was restored and its tables are empty", "",
                "kept.repair_sink starts it, and deletes the rows of its target that the view lacks."});
      continue;
    }
    eraseMarks(view, sink.name);
    startOver(view, declaration, sink);
  }
}

void takeNewColumns(Oid view, DeclaredSink& sink) {
  std::ranges::copy(columnsToTake(sink, catalog::columnsOf(view)), std::back_inserter(sink.columns));
}

// A local target that has a mark is left to the sink task.
void columnsTaken(Oid view, const Declaration& before, const Widening& widening) {
  const Declaration after = catalog::requireDeclaration(view);
  for (const DeclaredSink& sink : after.sinks) {
    if (std::ranges::count(before.sinks, sink) > 0 || isHeld(view, sink)) continue;
    if (!isForeign(sink) && markOf(view, sink)) continue;
    if (const Rows* keys = widening.doubtfulKeys(sink.name)) {
      const pg::AsRole owner(pg::relationOwner(view), after.settings);
      const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
      writeOrMark(view, sink, [&] { makeEqualAt(openSink(view, after, sink), *keys); });
    } else {
      eraseBacklog(view, sink.name);
      startOver(view, after, sink);
    }
  }
}

void declarationChanged(Oid view, const Declaration& before) {
  const Declaration after = catalog::readDeclaration(view).value_or(Declaration{});
  for (const DeclaredSink& sink : before.sinks) {
    const auto same = std::ranges::find(after.sinks, sink.name, &DeclaredSink::name);
    const bool stays = same != after.sinks.end();
    if (!stays || (*same != sink && !isHeld(view, *same))) eraseBacklog(view, sink.name);
    if (!stays) setOrigin(view, sink.name, "");
  }
  if (!pg::isPopulated(view)) return;
  for (const DeclaredSink& sink : after.sinks) {
    if (std::ranges::count(before.sinks, sink) == 0 && !isHeld(view, sink)) startOver(view, after, sink);
  }
}

void compareAgain(Oid table, FunctionRef<bool(const DeclaredSink&)> concerns) {
  for (const auto& [view, sink] : sinksInto(table)) {
    if (!concerns(sink)) continue;
    lockMarks(view, RowShareLock);
    if (markOf(view, sink)) continue;
    isForeign(sink) ? queueEverything(view, sink.name) : addMark(view, sink.name, {});
    callSinkTaskAtCommit();
  }
}

void takeAddedColumns(Oid table) {
  for (const auto& [view, sink] : sinksInto(table)) {
    bool took = false;
    catalog::amendDeclaration(view, [&, &view = view, &name = sink.name](Declaration& declaration) {
      const auto own = std::ranges::find(declaration.sinks, name, &DeclaredSink::name);
      took = own != declaration.sinks.end() && !columnsToTake(*own, catalog::columnsOf(view)).empty();
      if (took) takeNewColumns(view, *own);
      return took;
    });
    if (took)
      compareAgain(table, [&name = sink.name](const DeclaredSink& each) { return each.name == name; });
  }
}

void forgetDropped(Oid relation) {
  if (catalog::isKept(relation)) {
    eraseBacklog(relation, kEverySink);
    return setOrigin(relation, kEverySink, "");
  }
  if (!mayBeTarget(relation)) return;
  for (const Oid view : catalog::viewsWithSinks()) endSinksInto(relation, view);
}

}  // namespace kept::sinks
