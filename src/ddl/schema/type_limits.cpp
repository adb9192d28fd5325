#include <climits>

#include "catalog/tables/system_table.hpp"
#include "ddl/schema/casts.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/detoast.h"
#include "utils/datetime.h"
}

namespace kept::ddl {
namespace {

struct Scalar {
  Oid type;
  int32 modifier;
  int arrays = 0;  // around it; a domain over an array can be an element
};

Scalar scalarOf(const ColumnType& column) {
  Scalar scalar{column.type, column.modifier};
  for (;;) {
    scalar.type = pg::call(getBaseTypeAndTypmod, scalar.type, &scalar.modifier);
    const Oid element = pg::call(get_element_type, scalar.type);
    if (!OidIsValid(element)) return scalar;
    scalar = {element, scalar.modifier, scalar.arrays + 1};
  }
}

// How many digits a value can have after the point.
int fractionDigits(const Scalar& scalar) {
  const bool limited = scalar.modifier >= 0;
  switch (scalar.type) {
    case INT2OID:
    case INT4OID:
    case INT8OID:
    case DATEOID:
      return 0;
    case NUMERICOID:  // the scale is a signed field of 11 bits
      return limited ? (((scalar.modifier - VARHDRSZ) & 0x7ff) ^ 1024) - 1024 : INT_MAX;
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
    case TIMEOID:
    case TIMETZOID:
      return limited ? scalar.modifier : MAX_TIMESTAMP_PRECISION;
    default:
      return INT_MAX;
  }
}

// As fractionDigits, going below zero for an interval that ends at minutes, hours, days and so on.
int intervalDigits(const Scalar& scalar) {
  if (scalar.type != INTERVALOID) return fractionDigits(scalar);
  if (scalar.modifier < 0) return MAX_INTERVAL_PRECISION;
  int digits = 0;
  for (const int field : {SECOND, MINUTE, HOUR, DAY, MONTH}) {
    if ((INTERVAL_RANGE(scalar.modifier) & INTERVAL_MASK(field)) != 0) break;
    --digits;
  }
  return digits < 0 ? digits : std::min(INTERVAL_PRECISION(scalar.modifier), MAX_INTERVAL_PRECISION);
}

// Runs under a guard. varchar(n) itself would drop trailing spaces, and so merge values.
void checkValue(Datum value, Oid type, int length) {
  const Datum implicit = BoolGetDatum(false);
  if (type == BPCHAROID) {
    DirectFunctionCall3(bpchar, value, Int32GetDatum(length + VARHDRSZ), implicit);
  } else if (type == BITOID || type == VARBITOID) {
    DirectFunctionCall3(type == BITOID ? bit : varbit, value, Int32GetDatum(length), implicit);
  } else if (DatumGetInt32(DirectFunctionCall1(textlen, value)) > length) {
    ereport(ERROR, errcode(ERRCODE_STRING_DATA_RIGHT_TRUNCATION),
            errmsg("value too long for type character varying(%d)", length));
  }
}

std::vector<Datum> valuesIn(Datum given, bool array) {
  return array ? catalog::elementsOf(given) : std::vector{given};
}

bool hasLength(Oid type) {
  return type == VARCHAROID || type == BPCHAROID || type == BITOID || type == VARBITOID;
}

}  // namespace

bool wouldRound(const ColumnType& from, const ColumnType& to) {
  const Scalar target = scalarOf(to);
  return target.modifier >= 0 && intervalDigits(scalarOf(from)) > intervalDigits(target);
}

bool mayCutName(const ColumnType& from, const ColumnType& to) {
  return scalarOf(to).type == NAMEOID && scalarOf(from).type != NAMEOID;
}

std::optional<LengthLimit> lengthToCheck(const ColumnType& from, const ColumnType& to) {
  const Scalar source = scalarOf(from);
  const Scalar target = scalarOf(to);
  if (target.modifier < 0 || !hasLength(target.type)) return std::nullopt;
  const bool fits =
      target.type == BITOID ? source.modifier == target.modifier : source.modifier <= target.modifier;
  if (source.type == target.type && source.modifier >= 0 && fits) return std::nullopt;
  const bool characters = target.type == VARCHAROID || target.type == BPCHAROID;
  return LengthLimit{target.arrays > 0 ? pg::call(get_array_type, target.type) : target.type,
                     target.modifier - (characters ? VARHDRSZ : 0)};
}

}  // namespace kept::ddl

// The cast to name would cut it in silence.
KEPT_FUNCTION(kept_check_name) {
  using namespace kept;
  const Oid type = pg::call(get_fn_expr_argtype, fcinfo->flinfo, 0);
  if (type != TEXTOID && type != TEXTARRAYOID)
    pg::raise({ERRCODE_DATATYPE_MISMATCH, "kept.check_name takes text, or an array of it"});
  const auto fits = [](Datum text) { return pg::call(toast_raw_datum_size, text) - VARHDRSZ < NAMEDATALEN; };
  if (std::ranges::all_of(ddl::valuesIn(PG_GETARG_DATUM(0), type == TEXTARRAYOID), fits))
    return PG_GETARG_DATUM(0);
  pg::raise({ERRCODE_STRING_DATA_RIGHT_TRUNCATION, "value too long for type name",
             "A name has at most " + std::to_string(NAMEDATALEN - 1) + " bytes.",
             "Declare the column as text."});
}

// Returns its first argument unchanged, or raises.
KEPT_FUNCTION(kept_check_length) {
  using namespace kept;
  if (fcinfo->flinfo->fn_extra == nullptr) {
    const pg::InContext lasting(fcinfo->flinfo->fn_mcxt);
    auto* scalar = pg::allocate<ddl::Scalar>();
    *scalar = ddl::scalarOf({pg::call(get_fn_expr_argtype, fcinfo->flinfo, 0)});
    if (scalar->arrays > 1 || (!ddl::hasLength(scalar->type) && scalar->type != TEXTOID))
      pg::raise({ERRCODE_DATATYPE_MISMATCH,
                 "kept.check_length takes character and bit strings, or arrays of them"});
    fcinfo->flinfo->fn_extra = scalar;
  }
  const auto* scalar = pg::as<ddl::Scalar>(fcinfo->flinfo->fn_extra);
  const int length = PG_GETARG_INT32(1);
  if (length < 1 || length > MaxAttrSize * BITS_PER_BYTE)
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "length " + std::to_string(length) + " is out of range"});
  for (const Datum value : ddl::valuesIn(PG_GETARG_DATUM(0), scalar->arrays > 0))
    pg::call(ddl::checkValue, value, scalar->type, length);
  return PG_GETARG_DATUM(0);
}
