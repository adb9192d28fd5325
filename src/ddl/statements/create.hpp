// CREATE MATERIALIZED VIEW with kept.* options.
#pragma once

#include "ddl/schema/definition.hpp"

struct CreateTableAsStmt;

namespace kept::ddl {

bool createsKeptView(const Node* statement);

// Whether the statement's name is taken. If so it loses its kept.* options, for PostgreSQL to answer.
bool nameIsTaken(CreateTableAsStmt* statement);

// Checks an analyzed statement's names, types and keys, and turns it into one that PostgreSQL
// understands: with the casts, the declared names, and no kept.* option.
catalog::Declaration defineView(CreateTableAsStmt* statement);

// The names and types that the statement gives its view.
ColumnTypes columnsToCreate(const CreateTableAsStmt* statement);

// Checks that the view can be kept, runs `create`, and returns the view that it made.
Oid createChecked(CreateTableAsStmt* statement, const catalog::Declaration& declaration,
                  FunctionRef<void()> create);

}  // namespace kept::ddl
