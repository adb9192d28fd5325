#include "ddl/handlers.hpp"

#include "pg/postgres.hpp"

namespace kept::ddl {
namespace {

template <NodeTag... Tags>
void handle(void (*handler)(pg::Utility&)) {
  pg::onUtility([](const Node* statement) { return ((nodeTag(statement) == Tags) || ...); }, handler);
}

}  // namespace

void installLockingHandlers() { handle<T_AlterTableStmt>(lockForRetyping); }

// Outermost first.
void installHandlers() {
  handle<T_AlterTableStmt, T_CreateStmt, T_CreateForeignTableStmt, T_DropStmt, T_DropOwnedStmt, T_IndexStmt,
         T_ViewStmt, T_AlterCollationStmt, T_AlterDatabaseRefreshCollStmt, T_ReindexStmt>(reviewKeysAfter);
  handle<T_CreateTableAsStmt>(createView);
  handle<T_ExplainStmt>(explain);
  handle<T_AlterTableStmt>(alterView);
  handle<T_AlterTableStmt>(alterTargetColumns);
  handle<T_AlterTableStmt>(retypeSourceColumns);
  handle<T_AlterTableStmt, T_DropStmt>(limitCascade);
  handle<T_AlterTableStmt>(refuseParentOfKafkaTable);
  handle<T_RefreshMatViewStmt>(refreshView);
  handle<T_IndexStmt>(indexView);
  handle<T_SecLabelStmt>(labelObject);
  handle<T_RenameStmt, T_AlterObjectSchemaStmt, T_AlterEnumStmt>(followRenames);
  handle<T_DropStmt, T_DropOwnedStmt, T_RenameStmt, T_AlterObjectSchemaStmt, T_AlterTableStmt,
         T_CreateDomainStmt, T_CreateEnumStmt, T_CreateRangeStmt, T_CompositeTypeStmt, T_DefineStmt,
         T_CreateStmt, T_CreateForeignTableStmt, T_CreateTableAsStmt, T_ViewStmt>(renewCompiledBodies);
  handle<T_AlterExtensionStmt>(updateExtension);
  handle<T_GrantStmt>(migrateGrant);
  installLabelProvider();
  installRelationHook();
  installTargetHooks();  // after that, which ends the sinks into a table that is dropped
  installFormerNameHook();
}

}  // namespace kept::ddl
