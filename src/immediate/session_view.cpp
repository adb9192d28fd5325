#include "immediate/session_view.hpp"

#include <array>

#include "catalog/extension_version.hpp"
#include "engine/signature/definitions.hpp"
#include "immediate/limits.hpp"
#include "pg/names.hpp"
#include "store/state/state_relation.hpp"
#include "view/keys/key_trust.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
namespace {

std::unordered_map<Oid, KeeperPtr> keepers;
// A ring, since a callback must not allocate.
std::array<Oid, 256> last_invalidated{};
std::uint64_t invalidation_count = 0;

bool restsOn(const Keeper& keeper, Oid relation) {
  if (!OidIsValid(relation) || relation == keeper.view || !keeper.program) return true;
  const engine::Program& program = *keeper.program;
  return std::ranges::binary_search(program.relations(), relation) ||
         std::ranges::count(program.states(), relation) > 0 ||
         program.signature().relations.contains(relation);
}

void onRelationChange(Datum /*unused*/, Oid relation) noexcept {
  last_invalidated[invalidation_count++ % last_invalidated.size()] = relation;
  for (const auto& [view, keeper] : keepers) keeper->stale = keeper->stale || restsOn(*keeper, relation);
}

void watchCatalog() {
  static bool watching = false;
  if (std::exchange(watching, true)) return;
  pg::call(CacheRegisterRelcacheCallback, onRelationChange, Datum{0});
  engine::watchDefinitions([]() noexcept { onRelationChange(0, InvalidOid); });
}

bool isInvalidatedSince(std::uint64_t count, const Keeper& keeper) {
  if (invalidation_count - count > last_invalidated.size()) return true;
  for (; count < invalidation_count; ++count) {
    if (restsOn(keeper, last_invalidated[count % last_invalidated.size()])) return true;
  }
  return false;
}

int heightOf(const std::vector<Oid>& leaves, std::map<Oid, int>& known) {
  pg::checkStackDepth();
  int height = 0;
  for (const Oid leaf : leaves) {
    if (pg::call(get_rel_relkind, leaf) != RELKIND_MATVIEW) continue;
    if (!known.contains(leaf)) known[leaf] = heightOf(catalog::progressOf(leaf).leaves, known);
    height = std::max(height, known[leaf] + 1);
  }
  return height;
}

void compile(Keeper& keeper, const catalog::Declaration& declaration) {
  std::unique_ptr<engine::Program> program = engine::Program::load(keeper.view, declaration);
  checkSources(*program, pg::relationName(keeper.view));
  for (const Oid leaf : program->leaves()) {
    if (pg::isPopulated(leaf)) continue;
    pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
               "materialized view " + pg::quotedRelationName(leaf) + " has not been populated", "",
               "Use the REFRESH MATERIALIZED VIEW command."});
  }
  const pg::AsRole owner(program->owner, declaration.settings);
  keeper.locking = lockingOf(*program);
  keeper.only_built_ins = runsOnlyBuiltIns(*program);
  keeper.program = std::move(program);
}

void listAttributes(Keeper& keeper) {
  const auto add = [&](Oid relation, const std::vector<int>& numbers) {
    std::vector<int>& known = keeper.attributes[relation];
    known.insert(known.end(), numbers.begin(), numbers.end());
    std::ranges::sort(known);
    known.erase(std::unique(known.begin(), known.end()), known.end());
  };
  for (const engine::Source& source : keeper.program->sources()) {
    add(source.relation, source.attributes);
    for (const engine::Leaf& leaf : source.leaves) add(leaf.relation, leaf.numbersOf(source.attributes));
  }
}

// Takes no lock on a state, which a recompute that this session is about to wait for may drop.
void compareWithLedger(Keeper& keeper) {
  const catalog::Progress progress = catalog::progressOf(keeper.view);
  keeper.failed = progress.state == catalog::State::Error;
  std::map<Oid, int> heights;
  keeper.height = heightOf(keeper.program ? keeper.program->leaves() : progress.leaves, heights);
  if (!keeper.program) {
    keeper.outdated = !keeper.failed || progress.error.message != keeper.failure->message;
    return;
  }
  const delta::Circuit* circuit = keeper.program->circuit();
  keeper.outdated = progress.state != catalog::State::Ready ||
                    progress.signature != keeper.program->signature().hash ||
                    store::statesOf(keeper.view).size() != keeper.program->stateCount();
  keeper.stateless = circuit == nullptr || progress.stateless;
}

// It gives back the locks that compiling takes. A writer that held them while it waited for the view
// would deadlock with an ALTER that goes on to lock out readers.
std::optional<pg::Error> compileUnlocked(Keeper& keeper) {
  auto error = pg::tryAside([&] {
    pg::call(LockRelationOid, keeper.view, AccessShareLock);
    compile(keeper, catalog::requireDeclaration(keeper.view));
  });
  if (error && error->transient()) throw pg::Error(*error);
  return error;
}

KeeperPtr load(Oid view) {
  watchCatalog();
  std::erase_if(keepers, [](const auto& entry) { return entry.second->stale; });
  const std::uint64_t count_before = invalidation_count;
  if (!isMaintained(view)) return nullptr;
  catalog::requireMatchingVersion();
  auto keeper = std::make_shared<Keeper>(view);
  const pg::Arena scratch("pg_kept loading");
  const pg::InContext in_scratch(scratch);
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  const auto failure = compileUnlocked(*keeper);
  if (!isMaintained(view)) return nullptr;
  if (failure) keeper->failure = failure->report();
  if (!failure) listAttributes(*keeper);
  compareWithLedger(*keeper);
  keeper->dependents = dependentsOf(view);
  keeper->stale = isInvalidatedSince(count_before, *keeper);
  return keepers[view] = keeper;
}

LOCKMODE lockFor(const Keeper& keeper, Purpose purpose) {
  const bool recomputes = keeper.program && (keeper.stateless || purpose == Purpose::Recompute);
  return keeper.outdated || (recomputes && !keeper.locking.whole()) ? ExclusiveLock : RowExclusiveLock;
}

}  // namespace

const std::shared_ptr<const RowFormat>& Keeper::formatOf(Oid leaf) {
  auto& format = formats[leaf];
  if (format) return format;
  ColumnTypes types;
  for (const int number : attributes.at(leaf))
    types.push_back({pg::call(get_atttype, leaf, static_cast<AttrNumber>(number))});
  return format = std::make_shared<const RowFormat>(std::move(types));
}

void Keeper::lockSources() const {
  for (const Oid relation : program->relations()) pg::call(LockRelationOid, relation, AccessShareLock);
}

// Sources are locked before the view, as TRUNCATE and DDL on one of them do it.
KeeperPtr enter(Oid view, Purpose purpose) {
  for (LOCKMODE held = NoLock;;) {
    const auto known = keepers.find(view);
    KeeperPtr keeper = known != keepers.end() && !known->second->stale ? known->second : load(view);
    if (!keeper) return nullptr;
    if (keeper->program && (!keeper->locking.only_totals || purpose == Purpose::Recompute))
      keeper->lockSources();
    const LOCKMODE mode = lockFor(*keeper, purpose);
    if (mode <= held && !keeper->program) return keeper;  // any invalidation at all makes this one stale
    pg::call(LockRelationOid, view, held = mode);
    if (!keeper->stale) return keeper;
  }
}

void bindStates(Keeper& keeper) {
  engine::Program& program = *keeper.program;
  const std::vector<const algebra::Plan*>& operators = program.circuit()->states();
  if (keeper.states.size() != operators.size()) {
    if (!program.bindStates()) {
      pg::raise({ERRCODE_DATA_CORRUPTED, "a state of materialized view " + program.name + " is damaged", "",
                 "Run REFRESH MATERIALIZED VIEW " + program.name + ';'});
    }
    const pg::InContext in_keeper(keeper.memory);
    keeper.states.clear();
    for (std::size_t number = 0; number < operators.size(); ++number) {
      const Oid state = program.states()[number];
      keeper.states.push_back(
          {state, store::hashIndexOf(state), {*operators[number], program.expressions()}});
    }
  }
  for (const Oid state : program.states()) pg::call(LockRelationOid, state, RowExclusiveLock);
}

}  // namespace kept::immediate
