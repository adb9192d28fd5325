// ALTER TABLE knows all that hangs on a column: indexes, statistics, row types and other objects' claims.
// It takes no materialized view, so the view passes for a table meanwhile. No other transaction sees that,
// and no row is written in between.
#include "ddl/retyping/view_columns.hpp"

#include "pg/handles.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/multixact.h"
#include "commands/cluster.h"
#include "commands/event_trigger.h"
#include "tcop/utility.h"
}

namespace kept::ddl {
namespace {

// As REFRESH ... WITH NO DATA does.
void discardRows(Oid view) {
  const Oid method = pg::CachedRow(RELOID, view).form<FormData_pg_class>()->relam;
  pg::guard([&] {
    const Oid empty =
        make_new_heap(view, get_rel_tablespace(view), method, RELPERSISTENCE_PERMANENT, ExclusiveLock);
    finish_heap_swap(view, empty, false, false, true, true, RecentXmin, ReadNextMultiXactId(),
                     RELPERSISTENCE_PERMANENT);
    CommandCounterIncrement();
  });
}

void setRelationKind(Oid relation, char kind) {
  HeapTuple row = pg::guard([&] { return SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relation)); });
  pg::as<FormData_pg_class>(GETSTRUCT(row))->relkind = kind;
  pg::call(CatalogTupleUpdate, pg::OpenRelation(RelationRelationId, RowExclusiveLock).get(), &row->t_self,
           row);
  pg::call(CommandCounterIncrement);
}

// ALTER COLUMN ... TYPE ... USING NULL
AlterTableCmd* commandFor(const std::string& column, const ColumnType& type) {
  auto* null = KEPT_NODE(A_Const);
  null->isnull = true;
  null->location = -1;
  ColumnDef* definition = pg::call(makeColumnDef, column.c_str(), type.type, type.modifier, type.collation);
  definition->raw_default = pg::as<Node>(null);
  auto* command = KEPT_NODE(AlterTableCmd);
  command->subtype = AT_AlterColumnType;
  command->name = pg::copyText(column);
  command->def = pg::as<Node>(definition);
  return command;
}

void alterAsTable(Oid view, List* commands) {
  auto* statement = KEPT_NODE(AlterTableStmt);
  statement->relation =
      pg::call(makeRangeVar, pg::call(get_namespace_name, pg::call(get_rel_namespace, view)),
               pg::call(get_rel_name, view), -1);
  statement->cmds = commands;
  statement->objtype = OBJECT_TABLE;
  auto* planned = KEPT_NODE(PlannedStmt);
  planned->commandType = CMD_UTILITY;
  planned->utilityStmt = pg::as<Node>(statement);
  AlterTableUtilityContext context{planned, "", view, nullptr, nullptr};
  setRelationKind(view, RELKIND_RELATION);
  // A state of its own keeps this from the event triggers of any statement that encloses the user's.
  const bool collecting = pg::call(EventTriggerBeginCompleteQuery);
  try {
    pg::guard([&] {
      EventTriggerAlterTableStart(pg::as<Node>(statement));
      EventTriggerAlterTableRelid(view);
      AlterTable(statement, AccessExclusiveLock, &context);
      EventTriggerAlterTableEnd();
      CommandCounterIncrement();
    });
  } catch (...) {
    if (collecting) EventTriggerEndCompleteQuery();
    throw;
  }
  if (collecting) EventTriggerEndCompleteQuery();
  setRelationKind(view, RELKIND_MATVIEW);
}

}  // namespace

std::vector<int> columnsToRetype(Oid view, const ColumnTypes& wanted) {
  std::vector<int> numbers;
  int number = 0;
  for (const ColumnType& column : catalog::columnsOf(view)) {
    const ColumnType& type = wanted.at(number++);
    if (column.type != type.type || column.modifier != type.modifier || column.collation != type.collation)
      numbers.push_back(number);
  }
  return numbers;
}

void retypeColumns(Oid view, const ColumnTypes& wanted) {
  const ColumnTypes present = catalog::columnsOf(view);
  List* commands = NIL;
  for (const int number : columnsToRetype(view, wanted)) {
    const std::string& name = present[number - 1].name;
    pg::append(commands, commandFor(name, wanted[number - 1]));
    pg::notice({.message = "column \"" + name + "\" of materialized view " + pg::quotedRelationName(view) +
                           " takes the type " + catalog::typeName(wanted[number - 1])});
  }
  const pg::AsRole owner(pg::relationOwner(view));
  discardRows(view);
  try {
    alterAsTable(view, commands);
  } catch (const pg::Error& error) {
    pg::Report report = error.report();
    if (report.code != ERRCODE_FEATURE_NOT_SUPPORTED) throw;
    report.hint = "Drop what uses the view, and make it again afterwards in the same transaction.";
    pg::raise(report);
  }
}

}  // namespace kept::ddl
