#include "worker/view_registry.hpp"

#include "catalog/assignment.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/readers.hpp"
#include "engine/signature/reach.hpp"
#include "engine/signature/watch.hpp"
#include "feed/wal/decoder.hpp"
#include "feed/wal/slot.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::worker {
namespace {

pg::InvalidationLog invalidations;

void noteInvalidation(Oid relation) noexcept {
  if (!feed::Decoder::resettingCaches()) invalidations.add(relation);
}

bool definitions_in_doubt = false;

void noteDefinitionChange(engine::Concern concern) noexcept {
  if (concern == engine::Concern::Certain) return noteInvalidation(InvalidOid);
  if (concern == engine::Concern::Failures) return noteInvalidation(TypeRelationId);  // which no view reads
  definitions_in_doubt = true;
}

// What a program's checks rest on, beyond its signature: rights, and the functions that its plan does
// without.
void watchChecksOf(const engine::Program& program) {
  engine::noteRights(program.owner);
  for (const Oid relation : program.relations()) engine::noteRights(pg::relationOwner(relation));
  for (const Oid function : engine::reachOf(program.view).functions) engine::watchRow(PROCOID, function);
}

bool restsOn(const WorkerView& view, const std::set<Oid>& relations) {
  if (relations.contains(InvalidOid) || relations.contains(view.oid)) return true;
  // It could be any relation that is in the way, or that a function's body names.
  if (!view.program) return view.failed();
  if (view.failed() && view.program->signature().has_cached_plans) return true;
  return std::ranges::any_of(relations, [&](Oid relation) {
    return view.program->restsOn(relation) || std::ranges::binary_search(view.turnover_leaves, relation);
  });
}

void addToWatch(const std::vector<engine::Source>& sources, feed::Watch& watch) {
  for (const engine::Source& source : sources) {
    if (source.need == engine::Source::Need::Occurrence) continue;
    for (const engine::Leaf& leaf : source.leaves) {
      std::set<int> attributes;
      if (const auto& known = watch[leaf.relation]) attributes.insert(known->begin(), known->end());
      for (const auto& attribute : leaf.attributes) attributes.insert(attribute.second);
      watch[leaf.relation].emplace(attributes.begin(), attributes.end());
    }
  }
}

// The default worker starts the named ones, and clears up after those that are gone.
// Of those that lack a slot it starts no more than could get one.
void superviseWorkers(const std::map<Oid, std::string>& assignment) {
  std::set<std::string> slots{feed::slotName(MyDatabaseId, "")};
  int free_slots = feed::freeSlots();
  for (const auto& [oid, worker] : assignment) {
    const std::string slot = feed::slotName(MyDatabaseId, worker);
    if (!slots.insert(slot).second) continue;
    if (feed::findSlot(slot) || free_slots-- > 0) {
      feed::notifyWorker(MyDatabaseId, worker.c_str());
    } else {
      feed::server().left_out = true;
    }
  }
  for (const feed::WorkerSlot* worker_slot : feed::workerSlotsOf(MyDatabaseId)) {
    if (worker_slot->expected_views > 0) slots.insert(feed::slotName(MyDatabaseId, worker_slot->name.data()));
  }
  for (const feed::SlotState& slot : feed::ourSlots()) {
    if (slot.database != MyDatabaseId || slot.holder != 0 || slots.contains(slot.name)) continue;
    // Its own worker may be dropping it too.
    const auto error = pg::trySubtransaction([&] { feed::dropSlot(slot.name); });
    if (error && error->code() != ERRCODE_OBJECT_IN_USE && error->code() != ERRCODE_UNDEFINED_OBJECT)
      throw pg::Error(*error);
  }
}

}  // namespace

ViewRegistry::ViewRegistry(std::string worker) : worker_(std::move(worker)) {
  pg::onInvalidation(noteInvalidation);
  pg::transact([] { engine::watchDefinitions(noteDefinitionChange); });
}

bool ViewRegistry::anyPopulated() const {
  return std::ranges::any_of(
      order_, [](const WorkerView* view) { return view->progress.state != catalog::State::Unpopulated; });
}

// Any change may mend a view in error, which has no complete record of what it rests on.
void ViewRegistry::settleDoubts() {
  const auto settle = [] {
    if (engine::anyAnswerChanged()) invalidations.add(InvalidOid);
  };
  while (std::exchange(definitions_in_doubt, false)) {
    try {
      IsTransactionState() ? settle() : pg::transact(settle);
    } catch (const pg::Error&) {
      definitions_in_doubt = true;
      throw;
    }
    for (WorkerView* view : order_) view->stale = view->stale || view->failed();
  }
}

void ViewRegistry::noticeChanges() {
  pg::call(AcceptInvalidationMessages);
  settleDoubts();
  const std::set<Oid> relations =
      invalidations.since(std::exchange(invalidations_seen_, invalidations.end()));
  if (relations.empty()) return;
  if (relations.contains(InvalidOid)) engine::forgetAnswers();
  outdated_ = outdated_ || relations.contains(InvalidOid) || relations.contains(progress_table_);
  for (WorkerView* view : order_) {
    if (restsOn(*view, relations)) view->stale = outdated_ = true;
  }
}

void ViewRegistry::refresh() {
  if (const std::uint64_t generation = feed::server().fill_generation; generation != fill_generation_) {
    const std::set<Oid> now = feed::relationsBeingFilledFrom();
    // A fill that has ended must be found as a view before what was retained for it is let go.
    outdated_ = outdated_ || now != filled_from_;
    filled_from_ = now;
    fill_generation_ = generation;
  }
  noticeChanges();
  bool changed = outdated_;
  if (outdated_) pg::transact([&] { list(); });
  outdated_ = false;
  for (auto& [oid, view] : views_) {
    if (!view.stale || view.resting()) continue;
    load(view);
    changed = changed || !view.stale;
  }
  if (!changed) return;
  link();
  ++edition_;
}

void ViewRegistry::list() {
  const std::map<Oid, std::string> assignment = catalog::assignWorkers();
  progress_table_ = catalog::progressTable();
  std::map<Oid, catalog::Progress> rows;
  if (!assignment.empty()) {
    catalog::requireMatchingVersion();
    rows = catalog::readAllProgress();
  }
  order_.clear();
  std::erase_if(views_, [&](const auto& entry) {
    const auto assigned = assignment.find(entry.first);
    if (assigned == assignment.end()) return true;
    if (assigned->second == worker_) return false;
    feed::notifyWorker(MyDatabaseId, assigned->second.c_str());
    ++feed::server().handovers;
    return true;
  });
  others_.clear();
  any_unpopulated_ = false;
  for (const auto& [oid, worker] : assignment) {
    const auto declaration = catalog::readDeclaration(oid);
    const pg::CachedRow relation(RELOID, oid);
    if (!declaration || !relation) continue;
    catalog::Progress& row = rows[oid];
    if (!relation.form<FormData_pg_class>()->relispopulated) row.state = catalog::State::Unpopulated;
    any_unpopulated_ = any_unpopulated_ || row.state == catalog::State::Unpopulated;
    if (worker != worker_) {
      others_.insert(oid);
      continue;
    }
    const auto [entry, added] = views_.try_emplace(oid, oid);
    entry->second.declaration = *declaration;
    // The system table can show a first fill before the catalog's cache does.
    const catalog::Progress& known = entry->second.progress;
    if (added || row.saved_by != known.saved_by ||
        (known.state == catalog::State::Unpopulated && row.state != known.state))
      adopt(entry->second, row);
  }
  for (const auto& [oid, row] : rows) {
    if (!views_.contains(oid)) hidden_writes_[oid] = row.hidden_write;
  }
  std::erase_if(hidden_writes_, [&](const auto& entry) { return !rows.contains(entry.first); });
  link();
  if (worker_.empty()) superviseWorkers(assignment);
}

// Takes over a view from whoever else wrote it last.
void ViewRegistry::adopt(WorkerView& view, const catalog::Progress& progress) {
  if (progress.hidden_write != view.progress.hidden_write) hidden_writes_[view.oid] = progress.hidden_write;
  const bool same_rows = view.progress.saved_by != 0 && progress.state == view.progress.state &&
                         progress.signature == view.progress.signature && !view.resting() &&
                         progress.version && view.progress.version &&
                         progress.version->numbers() == view.progress.version->numbers();
  view.progress = progress;
  view.stale = true;
  if (same_rows) return;
  view.version = progress.version;
  view.lsn = progress.lsn;
  view.clock = progress.clock;
  view.catchup = Catchup::Unchecked;
  view.unsaved = view.timed_out = false;
  view.behind_since = view.not_before = view.setbacks = 0;
  if (view.failed()) view.putOffRetry(progress.recompute_time);
  view.served = std::max(view.served, std::exchange(view.task_sync_request, 0));
}

void ViewRegistry::load(WorkerView& view) {
  std::unique_ptr<engine::Program> program;
  std::optional<engine::Turnover> turnover;
  bool has_states = false;
  const auto error = pg::tryTransact([&] {
    if (!view.tryLock(AccessShareLock)) return;
    const auto declaration = catalog::readDeclaration(view.oid);
    if (!declaration || !declaration->maintain.hasWorker()) return;
    program = engine::Program::load(view.oid, *declaration);
    watchChecksOf(*program);
    pg::guard([&] { elog(DEBUG1, "compiled materialized view %s", program->name.c_str()); });
    has_states = program->storage.bind();
    if (!view.failed() && !view.mustRecompute() && program->signature().members != view.progress.members)
      turnover = engine::turnoverSince(*program, view.progress);
  });
  if (error && !error->transient()) {
    view.program = nullptr;
    view.setTurnover(std::nullopt);
    view.stale = !view.fail(*error);
  }
  if (error || !program) return;
  // A view in error tries again only if the program is another than the one that failed.
  const std::uint64_t hash = program->signature().hash;
  const bool differs = view.failed() ? !view.program || hash != view.program->signature().hash
                                     : !has_states || (!turnover && hash != view.progress.signature);
  const bool only_members = hash != view.progress.signature &&
                            program->signature().hashWith(view.progress.members) == view.progress.signature;
  if (differs) view.requireRecompute(only_members ? view::Cause::LostPartition : view::Cause::Redefinition);
  view.program = std::move(program);
  view.setTurnover(std::move(turnover));
  view.stale = false;
  view.keys = view.declaration.keys.empty() ? view::KeyReview::Settled : view::KeyReview::HoldWrites;
}

void ViewRegistry::link() {
  order_.clear();
  std::set<const WorkerView*> placed;
  const auto place = [&](const auto& self, WorkerView& view) -> void {
    if (!placed.insert(&view).second) return;
    view.upstream.clear();
    view.dependents.clear();
    view.buckets.reset().set(feed::bucketOf(view.oid));
    for (const Oid leaf : view.leaves()) {
      view.buckets.set(feed::bucketOf(leaf));
      const auto found = views_.find(leaf);
      if (found == views_.end()) continue;
      self(self, found->second);
      found->second.dependents.push_back(&view);
      view.upstream.push_back(&found->second);
      view.buckets |= found->second.buckets;
    }
    if (view.catchup == Catchup::FromBacklog && view.version &&
        !seesHiddenWrites(*view.version, view.leaves()))
      view.requireRecompute(view::Cause::UnknownChanges);
    order_.push_back(&view);
  };
  for (auto& [oid, view] : views_) place(place, view);
}

feed::Watch ViewRegistry::watch() const {
  feed::Watch watch;
  for (const WorkerView* view : order_) {
    if (view->resting() || !view->program) continue;
    addToWatch(view->program->sources(), watch);
    if (view->turnover) addToWatch(view->turnover->before, watch);
  }
  for (const WorkerView* view : order_) {
    if (!view->stale || view->resting()) continue;
    for (const Oid leaf : view->progress.leaves) watch[leaf].reset();
  }
  for (const Oid relation : filled_from_) watch[relation].reset();
  return watch;
}

bool ViewRegistry::seesHiddenWrites(const Version& version, const std::vector<Oid>& relations) const {
  return std::ranges::all_of(relations, [&](Oid relation) {
    const auto write = hidden_writes_.find(relation);
    return write == hidden_writes_.end() || write->second == 0 || version.sees(write->second, 0);
  });
}

std::vector<Oid> ViewRegistry::needingNoOldRows(std::vector<Oid> tables) const {
  if (any_unpopulated_) return {};
  std::set<Oid> needed = filled_from_;
  const auto add = [&](const std::vector<Oid>& more) { needed.insert(more.begin(), more.end()); };
  for (const WorkerView* view : order_) {
    const bool loaded = view->program && !view->stale;
    if (loaded) add(view->program->wholeRowTables());
    // A leaf that has left must log old rows until its own have been taken out.
    if (!loaded || view->turnover) add(view->progress.whole_row_tables);
  }
  std::map<Oid, catalog::Progress> all;
  if (!others_.empty() && OidIsValid(catalog::progressTable())) all = catalog::readAllProgress();
  for (const auto& [view, progress] : all) {
    if (others_.contains(view)) add(progress.whole_row_tables);
  }
  // Another worker notes a new partition in its view's progress only after it has set its identity.
  const auto awaits_note = [&](Oid table) {
    std::set<Oid> parents;
    catalog::addWithAncestors(table, parents);
    parents.erase(table);
    return std::ranges::any_of(catalog::materializedReaders({parents.begin(), parents.end()}), [&](Oid view) {
      return others_.contains(view) && all.contains(view) &&
             !std::ranges::binary_search(all.at(view).leaves, table);
    });
  };
  std::erase_if(tables, [&](Oid table) { return needed.contains(table) || awaits_note(table); });
  return tables;
}

}  // namespace kept::worker
