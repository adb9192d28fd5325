#include "pg/compat/functions.hpp"

#include "pg/postgres.hpp"

namespace kept::pg {

Oid viewBehind(const RangeTblEntry* entry) {
  if (entry->rtekind != RTE_SUBQUERY) return InvalidOid;
#if PG_VERSION_NUM >= 160000
  return entry->relid;
#else
  const List* inner = entry->subquery->rtable;
  const auto* own = inner != NIL ? as<RangeTblEntry>(linitial(inner)) : nullptr;
  return own != nullptr && own->rtekind == RTE_RELATION && !own->inFromCl ? own->relid : InvalidOid;
#endif
}

List* expressionsBehind(const RangeTblEntry* entry) {
#if PG_VERSION_NUM >= 180000
  if (entry->rtekind == RTE_GROUP) return entry->groupexprs;
#endif
  return entry->joinaliasvars;
}

}  // namespace kept::pg
