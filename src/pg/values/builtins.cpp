#include "pg/values/builtins.hpp"

#include "pg/postgres.hpp"

namespace kept::pg {

bool isBuiltIn(Oid object) { return object < FirstNormalObjectId; }

bool isInteger(Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; }

}  // namespace kept::pg
