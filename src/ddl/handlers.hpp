// The handlers of the statements that declare or change a kept view, or what it reads.
#pragma once

#include "pg/hooks/utility.hpp"

namespace kept::ddl {

// Each sees the statements that its row in handlers.cpp names.
void createView(pg::Utility& utility);
void explain(pg::Utility& utility);
void alterView(pg::Utility& utility);
void lockForRetyping(pg::Utility& utility);
void retypeSourceColumns(pg::Utility& utility);
void alterTargetColumns(pg::Utility& utility);
void limitCascade(pg::Utility& utility);
void refuseParentOfKafkaTable(pg::Utility& utility);
void refreshView(pg::Utility& utility);
void indexView(pg::Utility& utility);
void labelObject(pg::Utility& utility);
void reviewKeysAfter(pg::Utility& utility);
void followRenames(pg::Utility& utility);
void renewCompiledBodies(pg::Utility& utility);
void updateExtension(pg::Utility& utility);
void migrateGrant(pg::Utility& utility);

// Has a declared view of 0.1.0 raise for text that a name column would cut. It must be locked.
void checkStoredNameCasts(Oid view);

// Raises for a kept view that is about to be dropped against kept.allow_cascade.
void requireNamedByDrop(Oid view);

// Hooks of other kinds, which installHandlers installs too.
void installLabelProvider();
void installTargetHooks();
void installRelationHook();
void installFormerNameHook();

void installLockingHandlers();  // which must come before any other that takes a lock
void installHandlers();
void installDdlGuard();
void installSettingRenames();  // which must come after any other that uses a view's settings
void installServerDdlHook();

}  // namespace kept::ddl
