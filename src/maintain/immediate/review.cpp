#include "maintain/immediate/review.hpp"

#include <set>

#include "catalog/readers.hpp"
#include "maintain/immediate/captured.hpp"
#include "maintain/immediate/limits.hpp"
#include "maintain/immediate/settle.hpp"
#include "maintain/immediate/triggers.hpp"
#include "maintain/reach.hpp"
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
    Function,  // the views that may call it
    Type,      // the views that may use a type that is not built in
    Failures,  // the views in error
  } kind;
  Oid relation = InvalidOid;
  Oid function = InvalidOid;
  std::string former_name{};  // of the function
};

std::vector<Note> notes;
object_access_hook_type next_access_hook = nullptr;

// An index, a sequence or a temporary table makes no difference to any view's rows.
void noteRelation(Oid relation) {
  const char kind = pg::call(get_rel_relkind, relation);
  if (kind == RELKIND_COMPOSITE_TYPE) return notes.push_back({Note::Kind::Type});
  const bool read = kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_VIEW ||
                    kind == RELKIND_MATVIEW;
  if (read && relation >= FirstNormalObjectId &&
      pg::call(get_rel_persistence, relation) != RELPERSISTENCE_TEMP)
    notes.push_back({Note::Kind::Relation, relation});
}

std::string nameOfFunction(Oid function) {
  const char* name = pg::call(get_func_name, function);
  return name != nullptr ? name : "";
}

// The catalog does not show the change yet.
void noteFunction(Oid function) {
  notes.push_back({Note::Kind::Function, InvalidOid, function, nameOfFunction(function)});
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
  if (catalog == ProcedureRelationId && (access == OAT_POST_CREATE || access == OAT_POST_ALTER))
    pg::entry([&] { noteFunction(object); });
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

// The rollback gives back the locks that it takes to find out.
bool isOutdated(Oid view) {
  bool outdated = false;
  bool known = false;
  const auto error = pg::trySubtransaction([&] {
    const KeeperPtr keeper = enter(view);
    outdated = keeper && keeper->outdated;
    known = true;
    throw std::runtime_error("a rollback that releases locks");
  });
  if (!known) throw pg::Error(*error);
  return outdated;
}

// Anyone can make a function or a type, and that must not lock the views that have nothing to do with it.
std::vector<Oid> viewsChangedByDefinitions(const std::vector<Note>& taken) {
  std::set<std::string> functions;
  bool types = false;
  for (const Note& note : taken) {
    types = types || note.kind == Note::Kind::Type;
    if (note.kind == Note::Kind::Function)
      functions.insert({note.former_name, nameOfFunction(note.function)});
  }
  if (IsBinaryUpgrade || (functions.empty() && !types)) return {};
  std::vector<Oid> views;
  for (const Oid view : catalog::keptViews()) {
    if (!isMaintained(view)) continue;
    const Reach reach = reachOf(view);
    const auto reached = [&](const std::string& name) { return reach.function_names.contains(name); };
    if (((types && reach.user_types) || std::ranges::any_of(functions, reached)) && isOutdated(view))
      views.push_back(view);
  }
  return views;
}

}  // namespace

void installReviewHook() { next_access_hook = std::exchange(object_access_hook, onAccess); }

void reviewLater(Oid view) { notes.push_back({Note::Kind::View, view}); }

void noteStatement(const Node* statement) {
  if (IsA(statement, AlterEnumStmt)) notes.push_back({Note::Kind::Type});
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
  for (const Oid view : viewsChangedByDefinitions(taken)) views.insert(view);
  if (kinds.contains(Note::Kind::Failures) && !IsBinaryUpgrade) {
    for (const Oid view : catalog::keptViews()) {
      if (isMaintained(view) && isInError(view)) views.insert(view);
    }
  }
  for (const Oid view : views) {
    if (isMaintained(view)) review(view);
  }
}

void forgetNotes() noexcept { notes.clear(); }

}  // namespace kept::maintain::immediate
