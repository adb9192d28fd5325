#include "query/keys/types.hpp"

#include "pg/handles.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
}

namespace kept::query {
namespace {

Oid unlessDeterministic(Oid collation) {
  return OidIsValid(collation) && !pg::call(get_collation_isdeterministic, collation) ? collation
                                                                                      : InvalidOid;
}

bool versionDiffers(std::optional<Datum> recorded, PGFunction actual_version, Oid object) {
  if (!recorded) return false;
  return pg::guard([&] {
    LOCAL_FCINFO(call, 1);
    InitFunctionCallInfoData(*call, nullptr, 1, InvalidOid, nullptr, nullptr);
    call->args[0] = {ObjectIdGetDatum(object), false};
    const Datum actual = actual_version(call);
    return call->isnull || strcmp(TextDatumGetCString(actual), TextDatumGetCString(*recorded)) != 0;
  });
}

bool versionChanged(Oid collation) {
  if (!OidIsValid(collation)) return false;
  if (collation == DEFAULT_COLLATION_OID) {
    const pg::CachedRow database(DATABASEOID, MyDatabaseId);
    return versionDiffers(database.attribute(Anum_pg_database_datcollversion),
                          pg_database_collation_actual_version, MyDatabaseId);
  }
  const pg::CachedRow row(COLLOID, collation);
  return versionDiffers(row.attribute(Anum_pg_collation_collversion), pg_collation_actual_version, collation);
}

}  // namespace

Comparison::Comparison(Oid type, Oid collation)
    : type_(pg::call(getBaseType, type)), collation_(unlessDeterministic(collation)) {
  const TypeCacheEntry* entry =
      pg::call(lookup_type_cache, type_, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_BTREE_OPFAMILY);
  equality_ = entry->eq_opr;
  if (!OidIsValid(entry->lt_opr)) return;
  family_ = entry->btree_opf;
  family_type_ = entry->btree_opintype;
}

Comparison Comparison::of(const Node* expression) {
  return {pg::call(exprType, expression), pg::call(exprCollation, expression)};
}

bool Comparison::exact() const {
  switch (family_type_) {
    case ANYENUMOID:
    case BOOLOID:
    case BYTEAOID:
    case CHAROID:
    case DATEOID:
    case INT2OID:
    case INT4OID:
    case INT8OID:
    case MONEYOID:
    case OIDOID:
    case TIMEOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
    case UUIDOID:
      return true;
    case NAMEOID:
    case TEXTOID:
      return !OidIsValid(collation_);
    default:
      // An anonymous record has no equality until its fields are known.
      return !OidIsValid(equality_) && type_ != RECORDOID && type_ != RECORDARRAYOID;
  }
}

bool Comparison::sameAs(const Comparison& other) const {
  const bool same_operator = OidIsValid(equality_) && equality_ == other.equality_;
  return collation_ == other.collation_ && (type_ == other.type_ || same_operator);
}

bool Comparison::isFamily(Oid family, Oid collation) const {
  return family == family_ && unlessDeterministic(collation) == collation_;
}

bool Comparison::isEquality(Oid operation, Oid collation) const {
  if (!OidIsValid(operation) || unlessDeterministic(collation) != collation_) return false;
  if (operation == equality_) return true;
  // Across types it must be immutable: two timestamps can equal one timestamptz when clocks change.
  return sortable() && pg::call(get_op_opfamily_strategy, operation, family_) == BTEqualStrategyNumber &&
         pg::call(op_volatile, operation) == PROVOLATILE_IMMUTABLE;
}

bool collationVersionChanged(Oid type, Oid collation) {
  pg::checkStackDepth();
  if (versionChanged(collation)) return true;
  const Oid base = pg::call(getBaseType, type);
  if (const Oid element = pg::call(get_element_type, base))
    return collationVersionChanged(element, InvalidOid);
  if (const Oid range = pg::call(get_multirange_range, base))
    return collationVersionChanged(range, InvalidOid);
  if (const Oid bound = pg::call(get_range_subtype, base)) {
    return collationVersionChanged(bound, pg::call(get_range_collation, base));
  }
  if (pg::call(get_typtype, base) != TYPTYPE_COMPOSITE) return false;
  TupleDesc fields = pg::call(lookup_rowtype_tupdesc_copy, base, -1);
  for (int i = 0; i < fields->natts; ++i) {
    const FormData_pg_attribute* field = TupleDescAttr(fields, i);
    if (!field->attisdropped && collationVersionChanged(field->atttypid, field->attcollation)) return true;
  }
  return false;
}

}  // namespace kept::query
