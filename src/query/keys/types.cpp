#include "query/keys/types.hpp"

#include "catalog/tables/system_table.hpp"
#include "pg/values/type_parts.hpp"
#include "row/column_type.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_database.h"
}

namespace kept::query {
namespace {

Oid unlessDeterministic(Oid collation) {
  return OidIsValid(collation) && !pg::call(get_collation_isdeterministic, collation) ? collation
                                                                                      : InvalidOid;
}

bool versionChanged(Oid collation) {
  const auto recorded = recordedCollatorVersion(collation);
  return recorded && recorded != actualCollatorVersion(collation);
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

std::string actualCollatorVersion(Oid collation) {
  if (!OidIsValid(collation)) return "";
  const bool of_database = collation == DEFAULT_COLLATION_OID;
  auto* call = pg::as<FunctionCallInfoBaseData>(pg::allocate<char>(SizeForFunctionCallInfo(1)));
  call->nargs = 1;
  call->args[0].value = ObjectIdGetDatum(of_database ? MyDatabaseId : collation);
  const Datum actual =
      pg::call(of_database ? pg_database_collation_actual_version : pg_collation_actual_version, call);
  return call->isnull ? "" : catalog::textOf(actual);
}

std::optional<std::string> recordedCollatorVersion(Oid collation) {
  const bool of_database = collation == DEFAULT_COLLATION_OID;
  const pg::CachedRow row(of_database ? DATABASEOID : COLLOID, of_database ? MyDatabaseId : collation);
  const auto recorded = of_database ? row.attribute(Anum_pg_database_datcollversion)
                                    : row.attribute(Anum_pg_collation_collversion);
  return recorded ? std::optional(catalog::textOf(recorded)) : std::nullopt;
}

bool collationVersionChanged(Oid type, Oid collation) {
  const auto of_field = [](const ColumnType& field) {
    return field.type != 0 && versionChanged(field.collation);
  };
  return versionChanged(collation) || pg::containsType(type, [&](Oid part) {
           if (!OidIsValid(pg::call(get_typ_typrelid, part)))
             return versionChanged(pg::call(get_range_collation, part));
           return std::ranges::any_of(typesOf(pg::call(lookup_rowtype_tupdesc_copy, part, -1)), of_field);
         });
}

}  // namespace kept::query
