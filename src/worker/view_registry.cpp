#include "worker/view_registry.hpp"

#include "catalog/assignment.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/tables/ledger.hpp"
#include "engine/signature/definitions.hpp"
#include "feed/wal/decoder.hpp"
#include "feed/wal/slot.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::worker {
namespace {

constexpr std::size_t kMostInvalidations = 4096;

// What has been invalidated since the roster last looked.
struct Invalidated {
  std::size_t count = 0;
  std::array<Oid, kMostInvalidations> relations{};
  bool everything = false;
} invalidated;

void onRelationInvalidated(Datum /*unused*/, Oid relation) noexcept {
  if (feed::Decoder::resettingCaches()) return;
  if (!OidIsValid(relation) || invalidated.count == kMostInvalidations) {
    invalidated.everything = true;
  } else {
    invalidated.relations[invalidated.count++] = relation;
  }
}

void onDefinitionChanged() noexcept {
  invalidated.everything = invalidated.everything || !feed::Decoder::resettingCaches();
}

bool restsOn(const Member& member, const std::set<Oid>& relations) {
  const auto any = [&](const auto& list) {
    return std::ranges::any_of(list, [&](Oid relation) { return relations.contains(relation); });
  };
  if (relations.contains(member.view)) return true;
  // It could be any relation that is in the way, or that a function's body names.
  if (!member.program) return member.failed();
  if (member.failed() && member.program->signature().has_cached_plans) return true;
  return any(member.program->relations()) || any(member.program->states()) ||
         any(member.program->signature().relations);
}

// The default worker starts the named ones, and clears up after those that are gone.
void superviseWorkers(const std::map<Oid, std::string>& assignment) {
  std::set<std::string> slots{feed::slotName(MyDatabaseId, "")};
  for (const auto& [view, worker] : assignment) {
    if (slots.insert(feed::slotName(MyDatabaseId, worker)).second)
      feed::pokeWorker(MyDatabaseId, worker.c_str());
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

Roster::Roster(std::string worker) : worker_(std::move(worker)) {
  pg::call(CacheRegisterRelcacheCallback, onRelationInvalidated, Datum{0});
  engine::watchDefinitions(onDefinitionChanged);
}

bool Roster::anyPopulated() const {
  return std::ranges::any_of(
      order_, [](const Member* member) { return member->progress.state != catalog::State::Unpopulated; });
}

void Roster::noticeChanges() {
  pg::call(AcceptInvalidationMessages);
  if (invalidated.count == 0 && !invalidated.everything) return;
  const std::set<Oid> relations(invalidated.relations.begin(),
                                invalidated.relations.begin() + std::exchange(invalidated.count, 0));
  const bool everything = std::exchange(invalidated.everything, false);
  outdated_ = outdated_ || everything || relations.contains(ledger_);
  for (Member* member : order_) {
    if (everything || restsOn(*member, relations)) member->stale = outdated_ = true;
  }
}

void Roster::refresh() {
  const std::uint64_t generation = feed::fillGeneration();
  const bool fills_changed = generation != fill_generation_;
  if (fills_changed) {
    const std::vector<Oid> relations = feed::relationsBeingFilledFrom();
    const std::set<Oid> now(relations.begin(), relations.end());
    // A fill that has ended must be found as a view before what was retained for it is let go.
    outdated_ = outdated_ || now != filled_from_;
    filled_from_ = now;
    fill_generation_ = generation;
  }
  noticeChanges();
  bool changed = outdated_;
  if (outdated_) pg::transact([&] { list(); });
  outdated_ = false;
  for (auto& [view, member] : members_) {
    if (!member.stale || member.resting()) continue;
    load(member);
    changed = changed || !member.stale;
  }
  if (!changed) return;
  link();
  ++edition_;
}

void Roster::list() {
  const std::map<Oid, std::string> assignment = catalog::assignWorkers();
  ledger_ = catalog::ledgerOid("view_ledger");
  std::map<Oid, catalog::Progress> rows;
  if (!assignment.empty()) {
    catalog::requireMatchingVersion();
    rows = catalog::readAllProgress();
  }
  order_.clear();
  std::erase_if(members_, [&](const auto& entry) {
    const auto assigned = assignment.find(entry.first);
    if (assigned == assignment.end()) return true;
    if (assigned->second == worker_) return false;
    feed::pokeWorker(MyDatabaseId, assigned->second.c_str());
    ++feed::handovers();
    return true;
  });
  others_whole_row_tables_.emplace();
  for (const auto& [view, worker] : assignment) {
    const auto declaration = catalog::readDeclaration(view);
    const pg::CachedRow relation(RELOID, view);
    if (!declaration || !relation) continue;
    catalog::Progress& row = rows[view];
    if (!relation.form<FormData_pg_class>()->relispopulated) row.state = catalog::State::Unpopulated;
    if (row.state == catalog::State::Unpopulated) others_whole_row_tables_.reset();
    if (worker != worker_) {
      if (others_whole_row_tables_)
        others_whole_row_tables_->insert(row.whole_row_tables.begin(), row.whole_row_tables.end());
      continue;
    }
    const auto [entry, added] = members_.try_emplace(view, view);
    entry->second.declaration = *declaration;
    // The ledger can show a first fill before the catalog's cache does.
    const catalog::Progress& known = entry->second.progress;
    if (added || row.saved_by != known.saved_by ||
        (known.state == catalog::State::Unpopulated && row.state != known.state))
      adopt(entry->second, row);
  }
  for (const auto& [view, row] : rows) {
    if (!members_.contains(view)) hidden_writes_[view] = row.hidden_write;
  }
  std::erase_if(hidden_writes_, [&](const auto& entry) { return !rows.contains(entry.first); });
  link();
  if (worker_.empty()) superviseWorkers(assignment);
}

// Takes over a view from whoever else wrote it last.
void Roster::adopt(Member& member, const catalog::Progress& progress) {
  if (progress.hidden_write != member.progress.hidden_write)
    hidden_writes_[member.view] = progress.hidden_write;
  const bool same_rows = member.progress.saved_by != 0 && progress.state == member.progress.state &&
                         progress.signature == member.progress.signature && !member.resting() &&
                         progress.version && member.progress.version &&
                         progress.version->numbers() == member.progress.version->numbers();
  member.progress = progress;
  member.stale = true;
  if (same_rows) return;
  member.version = progress.version;
  member.lsn = progress.lsn;
  member.clock = progress.clock;
  member.admitted = member.must_recompute = member.unsaved = member.overran = false;
  member.behind_since = member.not_before = member.setbacks = 0;
  if (member.failed()) member.putOffRetry(progress.recompute_time);
  member.served = std::max(member.served, std::exchange(member.rebuilder_ticket, 0));
}

void Roster::load(Member& member) {
  std::unique_ptr<engine::Program> program;
  bool has_states = false;
  const auto error = pg::tryTransact([&] {
    if (!member.tryLock(AccessShareLock)) return;
    const auto declaration = catalog::readDeclaration(member.view);
    if (!declaration || declaration->maintain != catalog::Maintain::Async) return;
    program = engine::Program::load(member.view, *declaration);
    has_states = program->bindStates();
  });
  if (error && !error->transient()) {
    member.program = nullptr;
    member.stale = !member.fail(*error);
  }
  if (error || !program) return;
  // A view in error tries again only if the program is another than the one that failed.
  const std::uint64_t hash = program->signature().hash;
  const bool differs = member.failed() ? !member.program || hash != member.program->signature().hash
                                       : !has_states || hash != member.progress.signature;
  member.must_recompute = member.must_recompute || differs;
  member.program = std::move(program);
  member.stale = false;
  member.keys_due = !member.declaration.keys.empty();
  member.keys_hold = member.keys_due;
}

void Roster::link() {
  order_.clear();
  std::set<const Member*> placed;
  const auto place = [&](const auto& self, Member& member) -> void {
    if (!placed.insert(&member).second) return;
    member.upstream.clear();
    member.has_dependents = false;
    member.buckets.reset().set(feed::bucketOf(member.view));
    for (const Oid leaf : member.leaves()) {
      member.buckets.set(feed::bucketOf(leaf));
      const auto found = members_.find(leaf);
      if (found == members_.end()) continue;
      self(self, found->second);
      found->second.has_dependents = true;
      member.upstream.push_back(&found->second);
      member.buckets |= found->second.buckets;
    }
    if (member.admitted && member.version && !seesHiddenWrites(*member.version, member.leaves()))
      member.must_recompute = true;
    order_.push_back(&member);
  };
  for (auto& [view, member] : members_) place(place, member);
}

feed::Watch Roster::watch() const {
  feed::Watch watch;
  for (const Member* member : order_) {
    if (member->resting() || !member->program) continue;
    for (const engine::Source& source : member->program->sources()) {
      for (const engine::Leaf& leaf : source.leaves) {
        if (source.need == engine::Source::Need::Occurrence) continue;
        std::set<int> attributes;
        if (const auto& known = watch[leaf.relation]) attributes.insert(known->begin(), known->end());
        for (const auto& attribute : leaf.attributes) attributes.insert(attribute.second);
        watch[leaf.relation].emplace(attributes.begin(), attributes.end());
      }
    }
  }
  for (const Member* member : order_) {
    if (!member->stale || member->resting()) continue;
    for (const Oid leaf : member->progress.leaves) watch[leaf].reset();
  }
  for (const Oid relation : filled_from_) watch[relation].reset();
  return watch;
}

bool Roster::seesHiddenWrites(const Version& version, const std::vector<Oid>& relations) const {
  return std::ranges::all_of(relations, [&](Oid relation) {
    const auto write = hidden_writes_.find(relation);
    return write == hidden_writes_.end() || write->second == 0 || version.sees(write->second, 0);
  });
}

std::optional<std::set<Oid>> Roster::wholeRowTables() const {
  std::optional<std::set<Oid>> tables = others_whole_row_tables_;
  if (!tables) return tables;
  for (const Member* member : order_) {
    const auto& own = member->program && !member->stale ? member->program->wholeRowTables()
                                                        : member->progress.whole_row_tables;
    tables->insert(own.begin(), own.end());
  }
  tables->insert(filled_from_.begin(), filled_from_.end());
  return tables;
}

}  // namespace kept::worker
