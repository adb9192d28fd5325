#include "pg/values/type_parts.hpp"

#include "pg/postgres.hpp"

namespace kept::pg {

void forEachTypeIn(Oid declared, FunctionRef<void(Oid)> visit) {
  if (!OidIsValid(declared)) return;  // as a dropped field's is not
  checkStackDepth();
  const Oid type = call(getBaseType, declared);
  visit(type);
  for (const Oid inner :
       {call(get_element_type, type), call(get_range_subtype, type), call(get_multirange_range, type)})
    forEachTypeIn(inner, visit);
  if (!OidIsValid(call(get_typ_typrelid, type))) return;
  TupleDesc fields = call(lookup_rowtype_tupdesc_copy, type, -1);
  for (int i = 0; i < fields->natts; ++i) forEachTypeIn(TupleDescAttr(fields, i)->atttypid, visit);
}

bool containsType(Oid declared, FunctionRef<bool(Oid)> matches) {
  bool found = false;
  forEachTypeIn(declared, [&](Oid part) { found = found || matches(part); });
  return found;
}

}  // namespace kept::pg
