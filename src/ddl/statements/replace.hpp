// Gives a kept view another query, in place.
#pragma once

#include "pg/fwd.hpp"

struct CreateTableAsStmt;

namespace kept::ddl {

// Writes the view's rule, and nothing else.
void storeQuery(Oid view, const Query* query);

// All check the user's rights.
void applyReplacement(Oid target, Oid replacement);
void abandonReplacement(Oid replacement);
void replaceInOneStep(Oid target, CreateTableAsStmt* statement);  // an analyzed CREATE OR REPLACE

}  // namespace kept::ddl
