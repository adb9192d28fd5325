// The relations that a label names: a replacement's target, and the targets of sinks.
//
// A label holds qualified names, which mean the same after a restore. Whatever renames, moves or drops
// one of those relations rewrites the label in its own transaction, under ExclusiveLock on the view.
// So a name stays bound to one relation, for anyone who holds RowShareLock or more on the view.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "catalog/declaration/declaration.hpp"

struct RangeVar;

namespace kept::catalog {

std::vector<std::string> partsOfName(const std::string& name);  // empty for a text that is no name
bool isRelationName(const std::string& text);

// InvalidOid for no name, or none that is found. Takes no lock.
Oid findRelation(const RangeVar* name);
// InvalidOid while there is no such relation, as during a restore. Checks no right and takes no lock.
Oid boundRelation(const std::string& name);

bool isTable(Oid relation);  // an ordinary, partitioned or foreign one

// The name to put in a label. Locks the relation, and keeps that name from changing until commit.
std::string bind(Oid relation);

// Waits for the transactions that have bound a name in the schema, and keeps others out.
void lockSchemaName(Oid schema);

// After a label was written: makes the view depend on what it replaces, if on anything.
void bindReplacement(Oid view);

using ViewSinks = std::vector<std::pair<Oid, DeclaredSink>>;
ViewSinks allSinks();
std::vector<Oid> viewsWithSinks();
std::vector<Oid> viewsWithBindings();

}  // namespace kept::catalog
