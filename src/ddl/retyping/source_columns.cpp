// ALTER TABLE ... ALTER COLUMN ... TYPE, on a column that kept views use.
//
// The views let go of the column, PostgreSQL runs the statement, and each view's query is read anew. One
// whose own columns change does the same to the views on it. In between, a stored query is of types that are
// gone, so its view counts as unpopulated, and all that keeps or checks views passes over it.
#include <set>

#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/readers.hpp"
#include "catalog/rights.hpp"
#include "ddl/handlers.hpp"
#include "ddl/retyping/reanalysis.hpp"
#include "ddl/retyping/view_columns.hpp"
#include "ddl/view_rule.hpp"
#include "feed/sync/commit.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "sinks/backlog.hpp"
#include "store/locator.hpp"
#include "view/keys/key_trust.hpp"
#include "view/lifecycle.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "commands/matview.h"
}

namespace kept::ddl {
namespace {

using Columns = std::map<Oid, std::vector<int>>;  // their numbers, by relation
using Objects = std::set<std::pair<Oid, Oid>>;    // each after its catalog

bool changesType(const AlterTableCmd* command) { return command->subtype == AT_AlterColumnType; }

// None if the statement is for PostgreSQL to refuse.
Columns retypedBy(const AlterTableStmt* statement) {
  if (!pg::each<AlterTableCmd>(statement->cmds).any(changesType) || IsBinaryUpgrade || XactReadOnly ||
      !OidIsValid(pg::extensionSchema()) || catalog::versionMismatch())
    return {};
  const Oid table = catalog::findRelation(statement->relation);
  if (!catalog::isTable(table) || !catalog::owns(table)) return {};
  Columns columns;
  for (const Oid member : statement->relation->inh ? catalog::familyOf(table, NoLock) : std::vector{table}) {
    for (const auto* command : pg::each<AlterTableCmd>(statement->cmds)) {
      const int number = changesType(command) ? pg::call(get_attnum, member, command->name) : 0;
      if (number > 0) columns[member].push_back(number);
    }
  }
  return columns;
}

std::vector<Oid> keptViewsUsing(const Columns& columns) {
  std::set<Oid> rules;
  for (const auto& of : columns) {
    catalog::scanCatalog(
        DependRelationId, DependReferenceIndexId,
        {{Anum_pg_depend_refclassid, RelationRelationId}, {Anum_pg_depend_refobjid, of.first}},
        [&](const void* row) {
          const auto* use = pg::as<FormData_pg_depend>(row);
          if (use->classid == RewriteRelationId && catalog::includes(of.second, use->refobjsubid))
            rules.insert(use->objid);
        });
  }
  std::vector<Oid> views = catalog::mapped(rules, catalog::relationOfRule);
  std::erase_if(views, [](Oid view) { return !catalog::isKept(view); });
  return views;
}

std::vector<Oid> keptViewsOn(const std::vector<Oid>& relations) {
  std::vector<Oid> views = catalog::materializedReaders(relations);
  std::erase_if(views, [](Oid view) { return !catalog::isKept(view); });
  return views;
}

std::vector<Oid> relationsOf(const Columns& columns) {
  return catalog::mapped(columns, [](const auto& of) { return of.first; });
}

void setPopulated(Oid view, bool populated) {
  pg::call(SetMatViewPopulatedState, pg::OpenRelation(view, NoLock).get(), populated);
}

// The functions, operators and types of a query's own and of the columns that it reads.
Objects codeUsedBy(Oid view) {
  Objects used;
  catalog::scanCatalog(DependRelationId, DependDependerIndexId,
                       {{Anum_pg_depend_classid, RewriteRelationId}, {Anum_pg_depend_objid, ruleOf(view)}},
                       [&](const void* row) {
                         const auto* use = pg::as<FormData_pg_depend>(row);
                         if (use->refclassid == ProcedureRelationId ||
                             use->refclassid == OperatorRelationId || use->refclassid == TypeRelationId)
                           used.emplace(use->refclassid, use->refobjid);
                         if (use->refclassid == RelationRelationId && use->refobjsubid > 0)
                           used.emplace(TypeRelationId,
                                        pg::call(get_atttype, use->refobjid, use->refobjsubid));
                       });
  return used;
}

// A type can bring casts and operators, and they would run as the view's owner.
void requireTrusted(Oid view, const Objects& used, const Objects& before) {
  if (catalog::owns(view)) return;
  for (const auto& [its_catalog, object] : used) {
    if (before.contains({its_catalog, object}) || pg::isBuiltIn(object)) continue;
    const pg::CachedRow row(pg::call(get_object_catcache_oid, its_catalog), object);
    const Oid maker =
        DatumGetObjectId(row.attribute(pg::call(get_object_attnum_owner, its_catalog)).value_or(0));
    if (pg::call(has_privs_of_role, maker, pg::relationOwner(view))) continue;
    const ObjectAddress address{its_catalog, object, 0};
    pg::raise({ERRCODE_INSUFFICIENT_PRIVILEGE,
               "must be owner of materialized view " + pg::quotedRelationName(view),
               "Its query would come to use " + std::string(pg::call(getObjectDescription, &address, false)) +
                   ", which belongs to another role.",
               "Run the statement as a role that owns both the table and the view."});
  }
}

// USING can have changed the values and left the query as it was.
void haveWorkerRecompute(Oid view) {
  catalog::Progress progress = catalog::progressOf(view);
  progress.version = nullptr;
  if (progress.state == catalog::State::Ready) progress.state = catalog::State::Hydrating;
  catalog::announceProgress(view, progress);
  feed::notifyWorkerAtCommit();
}

// Says which view an error is about.
void forView(Oid view, FunctionRef<void()> work) {
  const std::string subject =
      "materialized view " + pg::quotedRelationName(view) + " cannot follow this change of type: ";
  const std::string cure = "First replace the view's query by one that suits both types, or drop the view.";
  try {
    view::namingErrorRow(view, work);
  } catch (const pg::Error& error) {
    if (error.transient()) throw;
    const pg::Report cause = error.report();
    const bool of_query = ERRCODE_TO_CATEGORY(cause.code) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
                          (cause.hint.empty() || cause.code == ERRCODE_UNDEFINED_FUNCTION);
    pg::raise({cause.code, subject + cause.message, cause.detail, of_query ? cure : cause.hint});
  }
}

class Retyping {
 public:
  // Before these columns change.
  void letGoOf(const Columns& columns) {
    const std::vector<Oid> views = keptViewsUsing(columns);
    for (const Oid view : views) {
      Reader& reader = suspend(view, AccessExclusiveLock);
      if (!reader.text) reader.text.emplace(view);
      reader.code = codeUsedBy(view);
      for (const Oid relation : relationsOf(columns)) {
        pg::call(deleteDependencyRecordsForSpecific, RewriteRelationId, ruleOf(view), DEPENDENCY_NORMAL,
                 RelationRelationId, relation);
      }
      // A primary key that GROUP BY relies on is made anew too.
      pg::call(deleteDependencyRecordsForClass, RewriteRelationId, ruleOf(view), ConstraintRelationId,
               DEPENDENCY_NORMAL);
      pg::call(CommandCounterIncrement);
      reader.columns.insert(columns.begin(), columns.end());
    }
    // These would take a change from one of their sources while another is not yet ready.
    for (const Oid view : keptViewsOn(views)) {
      if (catalog::requireDeclaration(view).maintain.isKeptByWriters()) suspend(view, ExclusiveLock);
    }
  }

  // Each view comes after those that it reads.
  void follow(const std::vector<Oid>& views) {
    for (const Oid view : views) {
      const auto reader = readers_.find(view);
      if (reader == readers_.end() || !catalog::isKept(view)) continue;
      forView(view, [&] {
        if (reader->second.text) takeNewQuery(view, reader->second);
        if (reader->second.populated) view::hidingDataOf(view, [&] { resume(view, reader->second); });
      });
    }
  }

 private:
  struct Reader {
    bool populated = false;
    bool failed = false;
    bool emptied = false;
    std::optional<QueryText> text{};  // if a column that it uses changes
    Columns columns{};
    Objects code{};
  };

  Reader& suspend(Oid view, LOCKMODE mode) {
    pg::call(CheckTableNotInUse, pg::OpenRelation(view, mode).get(), "ALTER TABLE");
    const auto [entry, added] =
        readers_.try_emplace(view, Reader{pg::isPopulated(view), view::failureOf(view).has_value()});
    if (added) setPopulated(view, false);
    return entry->second;
  }

  void takeNewQuery(Oid view, Reader& reader) {
    Objects types;
    for (const auto& [relation, numbers] : reader.columns) {
      for (const int number : numbers) types.emplace(TypeRelationId, pg::call(get_atttype, relation, number));
    }
    requireTrusted(view, types, reader.code);
    const Query* query = reader.text->analyze();
    const ColumnTypes wanted = catalog::columnsOf(query);
    if (const std::vector<int> changed = columnsToRetype(view, wanted); !changed.empty()) {
      letGoOf({{view, changed}});
      for (const Oid above : keptViewsOn({view})) {
        if (catalog::requireDeclaration(above).maintain.followsChanges()) suspend(above, ExclusiveLock);
      }
      store::dropNeedlessLocator(view, nullptr);
      sinks::eraseQueued(view, sinks::kEverySink);  // those keys are of the former types
      retypeColumns(view, wanted);
      if (reader.populated) catalog::notePopulated(view, false);
      reader.emptied = true;
    }
    storeQuery(view, query);
    requireTrusted(view, codeUsedBy(view), reader.code);
  }

  // The locks are held for as little as can be: rows that stay readable are left to the worker.
  static void resume(Oid view, const Reader& reader) {
    const catalog::Declaration declaration = catalog::requireDeclaration(view);
    if (!reader.emptied) setPopulated(view, true);
    if (!reader.failed) view::checkViewKeepable(view, declaration, false);
    view::distrustUnconfirmedKeys(view);
    const auto refresh = [&] { view::refresh(view, view::Cause::Refresh); };
    if (!reader.emptied && declaration.maintain.hasWorker()) {
      haveWorkerRecompute(view);
    } else if (!reader.emptied && reader.failed) {
      pg::attempt(refresh);
    } else {
      refresh();
    }
  }

  std::map<Oid, Reader> readers_;
};

}  // namespace

// An application's transaction may read a view and then write its table, or the other way round.
void lockForRetyping(pg::Utility& utility) {
  const Columns columns = retypedBy(pg::as<AlterTableStmt>(utility.statement()));
  const std::vector<Oid> users = keptViewsUsing(columns);
  if (users.empty()) return utility.proceed();
  utility.requireWritable();
  const std::vector<Oid> tables = relationsOf(columns);
  pg::Locks locks = pg::locksOn(tables, AccessExclusiveLock);
  std::set<Oid> retyped(users.begin(), users.end());
  for (const Oid view : keptViewsOn(tables)) {
    const auto declaration = catalog::readDeclaration(view);
    if (!declaration || !retyped.contains(view)) continue;
    locks.push_back({view, AccessExclusiveLock});
    for (const Oid above : keptViewsOn({view})) {
      const auto its_own = catalog::readDeclaration(above);
      if (!declaration->declared) retyped.insert(above);
      if (its_own && its_own->maintain.isKeptByWriters()) locks.push_back({above, ExclusiveLock});
    }
  }
  pg::lockPastWriters(locks, tables);
  utility.proceed();
}

void retypeSourceColumns(pg::Utility& utility) {
  const auto* statement = pg::as<AlterTableStmt>(utility.statement());
  if (keptViewsUsing(retypedBy(statement)).empty()) return utility.proceed();
  pg::call(AlterTableLookupRelation, pg::as<AlterTableStmt>(statement), AccessExclusiveLock);
  const Columns columns = retypedBy(statement);
  const std::vector<Oid> views = keptViewsOn(relationsOf(columns));
  Retyping retyping;
  retyping.letGoOf(columns);
  utility.proceed();
  pg::call(CommandCounterIncrement);
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  retyping.follow(views);
}

}  // namespace kept::ddl
