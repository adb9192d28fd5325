#include "immediate/review.hpp"

#include <set>

#include "catalog/extension_version.hpp"
#include "catalog/families.hpp"
#include "catalog/readers.hpp"
#include "engine/signature/reach.hpp"
#include "immediate/capture/captured.hpp"
#include "immediate/capture/triggers.hpp"
#include "immediate/enum_values.hpp"
#include "immediate/limits.hpp"
#include "immediate/members.hpp"
#include "immediate/settle.hpp"
#include "pg/hooks/objects.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/process/process.hpp"
#include "pg/values/builtins.hpp"
#include "stats/statistics.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
}

namespace kept::immediate {
namespace {

constexpr int kRightsLockWait = 20;

struct Note {
  enum class Kind {
    Relation,      // its readers
    View,          // itself and its readers
    Name,          // the views that may use it, if only by its name
    Type,          // the views that may use a type that is not built in
    Failures,      // the views in error
    Rights,        // the views whose owners may have lost some
    Surroundings,  // any view: it may rest on text search, a cast, a collation's version or a role's name
    Detach,        // the readers of a table from which this transaction is detaching a partition
    Dropped,       // the views that may use it by its name, which go into error if they fail without it
    Renamed,       // no further view, but one that now fails goes into error
  } kind;
  Oid relation = InvalidOid;
  Oid catalog = InvalidOid;
  Oid object = InvalidOid;
  std::string former_name{};  // of the object
};

std::vector<Note> notes;
bool reviews_put_off = false;

bool has(const std::vector<Note>& taken, Note::Kind kind) {
  return std::ranges::count(taken, kind, &Note::kind) > 0;
}

// An index, a sequence or a temporary table makes no difference to any view's rows.
void noteRelation(Oid relation) {
  const char kind = pg::call(get_rel_relkind, relation);
  if (kind == RELKIND_COMPOSITE_TYPE) return notes.push_back({Note::Kind::Type});
  const bool read = kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_VIEW ||
                    kind == RELKIND_MATVIEW;
  if (read && !pg::isBuiltIn(relation) && pg::call(get_rel_persistence, relation) != RELPERSISTENCE_TEMP)
    notes.push_back({Note::Kind::Relation, relation});
}

bool isNamedInBodies(Oid catalog) {
  return catalog == ProcedureRelationId || catalog == OperatorRelationId || catalog == TypeRelationId ||
         catalog == CollationRelationId;
}

// Empty for an object that is temporary or does not exist.
std::string nameOf(Oid catalog, Oid object) {
  const pg::CachedRow row(pg::call(get_object_catcache_oid, catalog), object);
  const auto name = row ? row.attribute(pg::call(get_object_attnum_name, catalog)) : std::nullopt;
  if (!name) return "";
  const Oid schema =
      DatumGetObjectId(row.attribute(pg::call(get_object_attnum_namespace, catalog)).value_or(0));
  return pg::call(isAnyTempNamespace, schema) ? "" : NameStr(*DatumGetName(*name));
}

// The catalog does not show the change yet.
void noteName(Oid catalog, Oid object) {
  notes.push_back({Note::Kind::Name, InvalidOid, catalog, object, nameOf(catalog, object)});
}

// No dependency protects what only a body in text names. A table's name is that of its row type.
void noteDropped(Oid catalog, Oid object, AttrNumber column) {
  const char* attribute = column != 0 ? pg::call(get_attname, object, column, true) : nullptr;
  std::string name = attribute != nullptr       ? attribute
                     : isNamedInBodies(catalog) ? nameOf(catalog, object)
                                                : "";
  if (!name.empty()) notes.push_back({.kind = Note::Kind::Dropped, .former_name = std::move(name)});
}

// A table's row type may be that of a column elsewhere.
void noteColumnOf(Oid relation) {
  noteRelation(relation);
  const Oid row_type = pg::call(get_rel_type_id, relation);
  if (!OidIsValid(row_type)) return;
  noteName(TypeRelationId, row_type);
  for (const Oid type : {row_type, pg::call(get_array_type, row_type)}) {
    catalog::scanCatalog(DependRelationId, DependReferenceIndexId,
                         {{Anum_pg_depend_refclassid, TypeRelationId}, {Anum_pg_depend_refobjid, type}},
                         [](const void* row) {
                           if (pg::as<FormData_pg_depend>(row)->deptype == DEPENDENCY_NORMAL)
                             notes.push_back({Note::Kind::Type});
                         });
  }
}

void noteObjectChange(const pg::ObjectChange& change) {
  using Kind = pg::ObjectChange::Kind;
  const auto [kind, catalog, object, column, parent, drop_flags] = change;
  if (isNamedInBodies(catalog) && kind != Kind::Dropped) noteName(catalog, object);
  if (kind == Kind::Dropped && (drop_flags & PERFORM_DELETION_INTERNAL) == 0)
    noteDropped(catalog, object, static_cast<AttrNumber>(column));
  if (catalog == TSConfigRelationId || catalog == TSConfigMapRelationId || catalog == TSDictionaryRelationId)
    notes.push_back({Note::Kind::Surroundings});
  if (catalog == RelationRelationId && column != 0) noteColumnOf(object);
  if (kind == Kind::Created) return;
  if (catalog == RelationRelationId && kind == Kind::Altered) noteRelation(object);
  // A function's body may use these by name.
  const bool named = catalog == NamespaceRelationId || (catalog == TypeRelationId && !holdsRows(object));
  if (named && kind == Kind::Altered) notes.push_back({Note::Kind::Type});
  if (catalog == CollationRelationId && kind == Kind::Altered) notes.push_back({Note::Kind::Surroundings});
  if (catalog == InheritsRelationId) noteRelation(parent);
  if (catalog == CastRelationId) notes.push_back({Note::Kind::Surroundings});
  if (catalog != TriggerRelationId) return;
  if (const Oid view = viewOfTrigger(object)) reviewLater(view);
}

const RangeVar* relationNamedBy(const Node* statement) {
  if (IsA(statement, AlterTableStmt)) return pg::as<AlterTableStmt>(statement)->relation;
  if (IsA(statement, ViewStmt)) return pg::as<ViewStmt>(statement)->view;
  if (IsA(statement, RuleStmt)) return pg::as<RuleStmt>(statement)->relation;
  const auto* label = pg::as<SecLabelStmt>(statement);
  if (!IsA(statement, SecLabelStmt) || label->objtype != OBJECT_MATVIEW) return nullptr;
  return pg::call(makeRangeVarFromNameList, pg::as<List>(label->object));
}

bool mayTakeRights(const Node* statement) {
  if (IsA(statement, GrantStmt)) return !pg::as<GrantStmt>(statement)->is_grant;
  if (IsA(statement, GrantRoleStmt)) return !pg::as<GrantRoleStmt>(statement)->is_grant;
  return IsA(statement, AlterRoleStmt) || IsA(statement, DropRoleStmt) || IsA(statement, DropOwnedStmt) ||
         IsA(statement, ReassignOwnedStmt);
}

bool renames(const Node* statement) {
  return IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt) ||
         (IsA(statement, AlterEnumStmt) && pg::as<AlterEnumStmt>(statement)->oldVal != nullptr);
}

// A statement may take a name away from a body, as under an 'async' view. Another often gives it back.
bool mayHaveLostName(Oid view, const std::vector<Note>& taken) {
  if (has(taken, Note::Kind::Renamed)) return true;
  if (!has(taken, Note::Kind::Dropped)) return false;
  const std::set<std::string> used = engine::reachOf(view).names;
  return std::ranges::any_of(taken, [&](const Note& note) {
    return note.kind == Note::Kind::Dropped && used.contains(note.former_name);
  });
}

// After pg_upgrade the states are missing, so the next review or write recomputes the view.
void review(Oid view, const std::vector<Note>& taken, bool any_view, bool amid_write) {
  if (IsBinaryUpgrade) return static_cast<void>(attach(view, {}));
  SessionViewPtr session_view = enter(view);
  if (!session_view) return;
  catalog::Progress progress = catalog::progressOf(view);
  if (session_view->program && attach(view, progress)) session_view = enter(view);
  if (session_view->locking.claims_targets && !session_view->outdated) {
    // As after VACUUM FULL. Writers that share the view must not be the ones to rebuild them.
    const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
    const pg::AsRole owner(session_view->program->owner, session_view->program->declaration.settings);
    stats::rebuildOutdatedStatistics(view);
  }
  if (!session_view->outdated) return noteMembersFiles(*session_view);
  const bool marks_view = any_view || mayHaveLostName(view, taken);
  if (amid_write || marks_view || !followTurnover(*session_view, progress))
    recomputeLater(view, marks_view ? OnFailure::MarkView : OnFailure::FailStatement);
}

// The rollback gives back the locks that it takes to find out.
bool isOutdated(Oid view) {
  bool outdated = false;
  pg::require(pg::tryAside([&] {
    const SessionViewPtr session_view = enter(view);
    outdated = session_view && session_view->outdated;
  }));
  return outdated;
}

// A view that is busy is passed over, and its next writer finds out.
bool isFoundTo(Oid view, bool (*test)(const SessionView&)) {
  const auto brief = pg::lockTimeout(kRightsLockWait);
  bool found = false;
  const auto error = pg::tryAside([&] {
    const SessionViewPtr session_view = enter(view);
    found = session_view && test(*session_view);
  });
  pg::raiseIfCancelled(error);
  return found;
}

bool hasLostRights(const SessionView& session_view) { return session_view.failure.has_value(); }

// One in error is outdated for as long as it stays there. A new enum value is an error only until its commit.
bool needsReview(const SessionView& session_view) {
  return session_view.outdated &&
         (!session_view.failed || isOfNewEnumValue(catalog::progressOf(session_view.view).error));
}

// A snapshot leaves the partition out once it does not count the detaching transaction as running. That
// is so for the transaction itself once a later one has ended.
void seeOwnDetach() {
  pg::require(pg::tryAside([] { pg::call(GetCurrentTransactionId); }));
}

// Those that the notes concern without naming a relation. Anyone can make a function or a type, and that must
// not lock the views that have nothing to do with it.
void addOtherViews(const std::vector<Note>& taken, bool any_view, std::set<Oid>& views) {
  std::set<std::string> names;
  for (const Note& note : taken) {
    names.insert(note.former_name);
    if (note.kind == Note::Kind::Name) names.insert(nameOf(note.catalog, note.object));
  }
  names.erase("");
  const bool types = has(taken, Note::Kind::Type);
  const bool failures = has(taken, Note::Kind::Failures);
  const bool rights = has(taken, Note::Kind::Rights);
  const auto uses_definition = [&](Oid view) {
    if (names.empty() && !types) return false;
    const engine::Reach reach = engine::reachOf(view);
    return (types && reach.user_types) ||
           std::ranges::any_of(names, [&](const std::string& name) { return reach.names.contains(name); });
  };
  const auto rights_matter = [&](Oid view) {
    if (!failures && !rights) return false;
    return catalog::progressOf(view).state == catalog::State::Error
               ? failures
               : rights && isFoundTo(view, hasLostRights);
  };
  if (IsBinaryUpgrade || !(any_view || types || failures || rights || !names.empty())) return;
  for (const Oid view : catalog::keptViews()) {
    if (isMaintained(view) &&
        (((any_view || uses_definition(view)) && isOutdated(view)) || rights_matter(view)))
      views.insert(view);
  }
}

// Those who review all views do not hold each other up, but one who asks for their result waits.
void lockReviews(LOCKMODE mode) { pg::call(LockDatabaseObject, RelationRelationId, InvalidOid, 1, mode); }

}  // namespace

void installReviewHook() { pg::onObjectChange(noteObjectChange); }

void reviewLater(Oid view) { notes.push_back({Note::Kind::View, view}); }

void reviewAllLater() {
  lockReviews(RowExclusiveLock);
  notes.push_back({Note::Kind::Surroundings});
}

bool anyOutdated() {
  if (!OidIsValid(pg::extensionSchema()) || catalog::versionMismatch()) return false;
  return std::ranges::any_of(catalog::keptViews(),
                             [](Oid view) { return isMaintained(view) && isFoundTo(view, needsReview); });
}

bool anyOutdatedAfterReviews(std::int64_t timeout) {
  const auto patience =
      pg::lockTimeout(static_cast<int>(std::clamp<std::int64_t>(timeout / pg::kMillisecond, 1, INT_MAX)));
  bool outdated = false;
  const auto error = pg::tryAside([&] {
    lockReviews(ShareLock);
    outdated = anyOutdated();
  });
  if (!pg::tolerate(ERRCODE_LOCK_NOT_AVAILABLE, error)) {
    pg::raise(
        {ERRCODE_QUERY_CANCELED, "timed out waiting for kept views to catch up",
         "Another process has yet to commit its recompute of the 'immediate' views that are out of date.",
         "Wait with a longer timeout."});
  }
  return outdated;
}

void noteConcurrentDetach(const Node* statement) {
  if (!IsA(statement, AlterTableStmt)) return;
  const auto* command = pg::as<AlterTableCmd>(linitial(pg::as<AlterTableStmt>(statement)->cmds));
  if (command->subtype != AT_DetachPartition || !pg::as<PartitionCmd>(command->def)->concurrent) return;
  notes.push_back({Note::Kind::Detach, pg::call(RangeVarGetRelidExtended, relationNamedBy(statement), NoLock,
                                                RVR_MISSING_OK, nullptr, nullptr)});
}

void noteStatement(const Node* statement) {
  if (IsA(statement, AlterCollationStmt) || IsA(statement, AlterDatabaseRefreshCollStmt) ||
      (IsA(statement, RenameStmt) && pg::as<RenameStmt>(statement)->renameType == OBJECT_ROLE))
    notes.push_back({Note::Kind::Surroundings});
  if (IsA(statement, AlterEnumStmt) || IsA(statement, AlterDomainStmt) || IsA(statement, CreateCastStmt))
    notes.push_back({Note::Kind::Type});
  if (IsA(statement, GrantStmt) || IsA(statement, GrantRoleStmt) || IsA(statement, AlterRoleStmt))
    notes.push_back({Note::Kind::Failures});
  if (mayTakeRights(statement)) notes.push_back({Note::Kind::Rights});
  if (renames(statement)) notes.push_back({Note::Kind::Renamed});
  if (const RangeVar* name = relationNamedBy(statement))
    noteRelation(pg::call(RangeVarGetRelidExtended, name, NoLock, RVR_MISSING_OK, nullptr, nullptr));
}

pg::Scoped<bool> putOffReviews() { return {reviews_put_off, true}; }

std::size_t noteCount() noexcept { return notes.size(); }

void reviewSince(std::size_t first) {
  if (first >= notes.size() || reviews_put_off) return;
  const std::vector<Note> taken(notes.begin() + static_cast<std::ptrdiff_t>(first), notes.end());
  notes.resize(first);
  pg::call(CommandCounterIncrement);
  if (!OidIsValid(pg::extensionSchema())) return;
  if (has(taken, Note::Kind::Detach)) seeOwnDetach();
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  std::set<Oid> unkept;
  std::set<Oid> views;
  for (const Note& note : taken) {
    catalog::addWithAncestors(note.relation, views);
    if (note.kind == Note::Kind::View && !isMaintained(note.relation)) unkept.insert(note.relation);
  }
  std::ranges::for_each(unkept, detach);
  for (const Oid reader : catalog::materializedReaders({views.begin(), views.end()})) views.insert(reader);
  const bool any_view =
      has(taken, Note::Kind::Surroundings) && !IsBinaryUpgrade && !catalog::versionMismatch();
  addOtherViews(taken, any_view, views);
  const bool amid_write = anyCaptured() || pg::isWriting();
  for (const Oid view : views) {
    if (isMaintained(view)) review(view, taken, any_view, amid_write);
  }
}

void forgetNotes() noexcept { notes.clear(); }

}  // namespace kept::immediate
