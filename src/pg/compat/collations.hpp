// What differs between server versions, for collations.
#pragma once

#include "pg/postgres.hpp"

extern "C" {
#include "utils/pg_locale.h"
}

namespace kept::pg {

inline bool sortsByBytes(Oid collation) {
#if PG_VERSION_NUM >= 180000
  return call(pg_newlocale_from_collation, collation)->collate_is_c;
#else
  return call(lc_collate_is_c, collation);
#endif
}

}  // namespace kept::pg
