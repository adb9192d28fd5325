// Gives an existing materialized view a new declaration, or takes its declaration away.
// The caller has checked the user's rights, and holds at least ShareUpdateExclusiveLock.
#pragma once

#include "catalog/declaration/declaration.hpp"
#include "pg/locks.hpp"

namespace kept::ddl {

void redeclare(Oid view, const catalog::Declaration& declaration);

// For a restore, which brings the keys' indexes itself, after the label.
void redeclareWithoutIndexes(Oid view, const catalog::Declaration& declaration);

// Makes a kept view an ordinary one, with its rows as they are.
void giveBack(Oid view);

pg::Readers readersOf(const catalog::Declaration& before, const catalog::Declaration& after);

// Raises for a system table or a view's state.
void refuseInternal(Oid relation);

}  // namespace kept::ddl
