#include "immediate/row_count.hpp"

#include "store/view_rows.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {

std::optional<std::int64_t> countRows(Oid view) {
  if (!pg::call(ConditionalLockRelationOid, view, AccessShareLock) || !pg::CachedRow(RELOID, view))
    return std::nullopt;
  std::int64_t rows = 0;
  store::forEachRowOf(view, [&](delta::Row /*row*/) { ++rows; });
  return rows;
}

}  // namespace kept::immediate
