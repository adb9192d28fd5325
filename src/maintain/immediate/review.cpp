#include "maintain/immediate/review.hpp"

#include <set>

#include "catalog/readers.hpp"
#include "maintain/immediate/captured.hpp"
#include "maintain/immediate/limits.hpp"
#include "maintain/immediate/settle.hpp"
#include "maintain/immediate/triggers.hpp"
#include "partitions/statistics.hpp"
#include "pg/names.hpp"
#include "pg/write_hook.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/bufmgr.h"
}

namespace kept::maintain::immediate {
namespace {

struct Note {
  enum class Kind {
    Relation,  // its readers
    View,      // itself and its readers
    Everything,
    Failures,  // the views in error
  } kind;
  Oid relation = InvalidOid;
};

std::vector<Note> notes;
object_access_hook_type next_access_hook = nullptr;

// An index, a sequence or a temporary table makes no difference to any view's rows.
void noteRelation(Oid relation) {
  const char kind = pg::call(get_rel_relkind, relation);
  if (kind == RELKIND_COMPOSITE_TYPE) return notes.push_back({Note::Kind::Everything});
  const bool read = kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_VIEW ||
                    kind == RELKIND_MATVIEW;
  if (read && relation >= FirstNormalObjectId &&
      pg::call(get_rel_persistence, relation) != RELPERSISTENCE_TEMP)
    notes.push_back({Note::Kind::Relation, relation});
}

void noteAccess(ObjectAccessType access, Oid catalog, Oid object, void* argument) {
  if (catalog == RelationRelationId && access == OAT_POST_ALTER) noteRelation(object);
  if (catalog == InheritsRelationId)
    noteRelation(static_cast<ObjectAccessPostAlter*>(argument)->auxiliary_id);
  if (catalog != TriggerRelationId) return;
  if (const Oid view = viewOfTrigger(object)) reviewLater(view);
}

void onAccess(ObjectAccessType access, Oid catalog, Oid object, int part, void* argument) {
  if (next_access_hook != nullptr) next_access_hook(access, catalog, object, part, argument);
  if (access == OAT_POST_ALTER || access == OAT_DROP)
    pg::entry([&] { noteAccess(access, catalog, object, argument); });
}

const RangeVar* relationNamedBy(const Node* statement) {
  if (IsA(statement, AlterTableStmt)) return pg::as<AlterTableStmt>(statement)->relation;
  if (IsA(statement, ViewStmt)) return pg::as<ViewStmt>(statement)->view;
  if (IsA(statement, RuleStmt)) return pg::as<RuleStmt>(statement)->relation;
  const auto* label = pg::as<SecLabelStmt>(statement);
  if (!IsA(statement, SecLabelStmt) || label->objtype != OBJECT_MATVIEW) return nullptr;
  return pg::call(makeRangeVarFromNameList, pg::as<List>(label->object));
}

void addWithAncestors(Oid relation, std::vector<Oid>& relations) {
  if (std::ranges::count(relations, relation) > 0) return;
  pg::checkStackDepth();
  relations.push_back(relation);
  catalog::scanCatalog(
      InheritsRelationId, InheritsRelidSeqnoIndexId, {{Anum_pg_inherits_inhrelid, relation}},
      [&](const void* row) { addWithAncestors(pg::as<FormData_pg_inherits>(row)->inhparent, relations); });
}

// A new partition is usually empty, and then is no reason to read all the others.
bool adoptEmptyLeaves(Program& program, Progress& progress) {
  if (progress.state != State::Ready || program.circuit() == nullptr || progress.leaves == program.leaves() ||
      anyCaptured() || pg::isWriting())
    return false;
  std::vector<Source> before = program.sources();
  for (Source& source : before) {
    std::erase_if(source.leaves, [&](const Leaf& leaf) {
      return std::ranges::count(progress.leaves, leaf.relation) == 0 &&
             pg::call(RelationGetNumberOfBlocksInFork, pg::OpenRelation(leaf.relation, AccessShareLock).get(),
                      MAIN_FORKNUM) == 0;
    });
  }
  const pg::AsRole owner(program.owner, program.declaration.settings);
  if (signatureOf(program.circuit()->root(), before, program.expressions()).hash != progress.signature)
    return false;
  progress.signature = program.signature().hash;
  progress.leaves = program.leaves();
  announceProgress(program.view, progress);
  return true;
}

// After pg_upgrade the first writer finds the states missing, and recomputes the view.
void review(Oid view) {
  if (IsBinaryUpgrade) return static_cast<void>(attach(view, {}));
  KeeperPtr keeper = enter(view);
  if (!keeper) return;
  Progress progress = readProgress(view).value_or(Progress{});
  if (keeper->program && attach(view, progress)) keeper = enter(view);
  if (keeper->locking.claims_targets && !keeper->outdated) {
    // As after VACUUM FULL. Writers that share the view must not be the ones to rebuild them.
    const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
    const pg::AsRole owner(keeper->program->owner, keeper->program->declaration.settings);
    partitions::rebuildOutdatedStatistics(view);
  }
  if (keeper->outdated && !(keeper->program && adoptEmptyLeaves(*keeper->program, progress)))
    recomputeLater(view);
}

bool isInError(Oid view) { return readProgress(view).value_or(Progress{}).state == State::Error; }

}  // namespace

void installReviewHook() { next_access_hook = std::exchange(object_access_hook, onAccess); }

void reviewLater(Oid view) { notes.push_back({Note::Kind::View, view}); }

void noteStatement(const Node* statement) {
  const auto* rename = pg::as<RenameStmt>(statement);
  const auto* relabel = pg::as<AlterEnumStmt>(statement);
  if ((IsA(statement, CreateFunctionStmt) && pg::as<CreateFunctionStmt>(statement)->replace) ||
      (IsA(statement, DefineStmt) && pg::as<DefineStmt>(statement)->replace) ||
      IsA(statement, AlterFunctionStmt) || (IsA(statement, AlterEnumStmt) && relabel->oldVal != nullptr) ||
      (IsA(statement, RenameStmt) && rename->renameType == OBJECT_FUNCTION))
    notes.push_back({Note::Kind::Everything});
  if (IsA(statement, GrantStmt) || IsA(statement, GrantRoleStmt) || IsA(statement, AlterRoleStmt))
    notes.push_back({Note::Kind::Failures});
  if (const RangeVar* name = relationNamedBy(statement))
    noteRelation(pg::call(RangeVarGetRelidExtended, name, NoLock, RVR_MISSING_OK, nullptr, nullptr));
}

std::size_t noteCount() noexcept { return notes.size(); }

void reviewSince(std::size_t first) {
  if (first >= notes.size()) return;
  const std::vector<Note> taken(notes.begin() + static_cast<std::ptrdiff_t>(first), notes.end());
  notes.resize(first);
  pg::call(CommandCounterIncrement);
  if (!OidIsValid(pg::extensionSchema())) return;
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  std::vector<Oid> relations;
  std::set<Oid> named;
  std::set<Note::Kind> kinds;
  for (const Note& note : taken) {
    kinds.insert(note.kind);
    if (OidIsValid(note.relation)) addWithAncestors(note.relation, relations);
    if (note.kind == Note::Kind::View) named.insert(note.relation);
  }
  for (const Oid view : named) {
    if (!isMaintained(view)) detach(view);
  }
  std::set<Oid> views(relations.begin(), relations.end());
  for (const Oid reader : catalog::materializedReaders(relations)) views.insert(reader);
  if (kinds.contains(Note::Kind::Everything) || kinds.contains(Note::Kind::Failures)) {
    for (const Oid view : catalog::keptViews()) {
      if (kinds.contains(Note::Kind::Everything) ||
          (!IsBinaryUpgrade && isMaintained(view) && isInError(view)))
        views.insert(view);
    }
  }
  for (const Oid view : views) {
    if (isMaintained(view)) review(view);
  }
}

void forgetNotes() noexcept { notes.clear(); }

}  // namespace kept::maintain::immediate
