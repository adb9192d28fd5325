#include "query/search/positions.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/date.h"
#include "utils/geo_decls.h"
#include "utils/inet.h"
#include "utils/rangetypes.h"
}

namespace kept::query {
namespace {

// PostgreSQL's cast gives the same, but its strtod takes several times as long.
double numberOfNumeric(Datum value) {
  char* const text = DatumGetCString(pg::call(DirectFunctionCall1Coll, numeric_out, InvalidOid, value));
  double number = 0;
  if (std::from_chars(text, text + std::strlen(text), number).ec != std::errc())
    number = std::strtod(text, nullptr);
  pfree(text);
  return number;
}

// A network's first or last address. Those of IPv6 come after all of IPv4.
double numberOfNetwork(Datum value, bool last) {
  inet* network = pg::guard([&] { return DatumGetInetPP(value); });
  __extension__ using Address = unsigned __int128;
  Address address = 0;
  for (int i = 0; i < ip_addrsize(network); ++i) address = address << 8U | ip_addr(network)[i];
  const int host_bits = ip_maxbits(network) - ip_bits(network);
  const Address host = host_bits > 0 ? ~Address{0} >> (128 - host_bits) : 0;
  return static_cast<double>(last ? address | host : address & ~host) +
         (ip_family(network) == PGSQL_AF_INET ? 0 : 0x1p32);
}

double numberOf(Datum value, Oid type) {
  switch (type) {
    case INETOID:
    case CIDROID:
      return numberOfNetwork(value, false);
    case INT2OID:
      return DatumGetInt16(value);
    case INT4OID:
      return DatumGetInt32(value);
    case FLOAT4OID:
      return DatumGetFloat4(value);
    case FLOAT8OID:
      return DatumGetFloat8(value);
    case NUMERICOID:
      return numberOfNumeric(value);
    case DATEOID:
      return DatumGetDateADT(value) * (DATE_NOT_FINITE(DatumGetDateADT(value)) ? HUGE_VAL : USECS_PER_DAY);
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
      return static_cast<double>(DatumGetInt64(value)) *
             (TIMESTAMP_NOT_FINITE(DatumGetInt64(value)) ? HUGE_VAL : 1);
    case INTERVALOID: {
      const Interval* span = DatumGetIntervalP(value);
      __extension__ const __int128 days = std::int64_t{span->month} * DAYS_PER_MONTH + span->day;
      return static_cast<double>(days * USECS_PER_DAY + span->time);
    }
    default:
      return static_cast<double>(DatumGetInt64(value));
  }
}

}  // namespace

bool hasPositions(Oid type) {
  constexpr Oid kTypes[] = {INT2OID,    INT4OID,     INT8OID, FLOAT4OID,    FLOAT8OID,
                            NUMERICOID, MONEYOID,    DATEOID, TIMESTAMPOID, TIMESTAMPTZOID,
                            TIMEOID,    INTERVALOID, INETOID, CIDROID};
  return std::ranges::count(kTypes, pg::call(getBaseType, type)) > 0;
}

double positionOf(Datum value, Oid base_type) {
  const double number = numberOf(value, base_type);
  if (std::isnan(number)) return kHighestPosition;
  return std::abs(number) < kLeastPosition ? 0 : std::clamp(number, -kHighestPosition, kHighestPosition);
}

const Const* constantIn(const void* expression) {
  const auto* folded = pg::as<Const>(pg::call(eval_const_expressions, nullptr, pg::as<Node>(expression)));
  return IsA(folded, Const) && !folded->constisnull && hasPositions(folded->consttype) ? folded : nullptr;
}

std::optional<std::int64_t> integerIn(const void* expression) {
  constexpr double kFarthest = 1e15;
  const Const* constant = constantIn(expression);
  if (constant == nullptr) return std::nullopt;
  return std::clamp(positionOf(constant->constvalue, constant->consttype), -kFarthest, kFarthest);
}

Node* makeFloatCall(Oid function, const void* left, const void* right) {
  return makeCall(function, FLOAT8OID, pg::listOf(left, right));
}

Node* makePosition(const void* value, bool upper) {
  const Oid function = pg::extensionFunction("sort_position");
  Node* plain = withoutRelabels(value);
  if (IsA(plain, FuncExpr) && pg::as<FuncExpr>(plain)->funcid == function) return plain;
  return makeCall(function, FLOAT8OID, pg::listOf(plain, pg::call(makeBoolConst, upper, false)));
}

std::optional<std::pair<Node*, Node*>> positionsOfSides(const void* left, const void* right) {
  if (!hasPositions(typeOf(left)) || !hasPositions(typeOf(right))) return std::nullopt;
  const bool zoned = baseTypeOf(left) == TIMESTAMPTZOID || baseTypeOf(right) == TIMESTAMPTZOID;
  const auto position = [&](const void* side) {
    return makePosition(zoned && baseTypeOf(side) != TIMESTAMPTZOID ? makeCast(side, TIMESTAMPTZOID) : side);
  };
  return std::pair(position(left), position(right));
}

Node* makeBetween(Node* position, Node* bound, Node* other_bound, double slack) {
  Node* low = makeFloatCall(F_FLOAT8SMALLER, bound, other_bound);
  Node* high = makeFloatCall(F_FLOAT8LARGER, bound, other_bound);
  if (slack > 0) {
    Node* margin = makeFloatCall(F_FLOAT8MUL, makeCall(F_FLOAT8ABS, FLOAT8OID, pg::listOf(bound)),
                                 makeFloatConstant(slack));
    low = makeFloatCall(F_FLOAT8MI, low, margin);
    high = makeFloatCall(F_FLOAT8PL, high, margin);
  }
  return makeAnd(pg::listOf(makeTest("<=", low, position), makeTest("<=", position, high)));
}

}  // namespace kept::query

KEPT_FUNCTION(kept_sort_position) {
  namespace pg = kept::pg;
  if (fcinfo->flinfo->fn_extra == nullptr) {
    const Oid type = pg::call(getBaseType, pg::call(get_fn_expr_argtype, fcinfo->flinfo, 0));
    const Oid element = pg::isBuiltIn(type) ? pg::call(get_range_subtype, type) : InvalidOid;
    if (!OidIsValid(element) && !kept::query::hasPositions(type))
      pg::raise(
          {ERRCODE_DATATYPE_MISMATCH, "only numbers, times, their ranges and networks have a position"});
    fcinfo->flinfo->fn_extra = pg::call(lookup_type_cache, type, TYPECACHE_RANGE_INFO);
  }
  auto* type = static_cast<TypeCacheEntry*>(fcinfo->flinfo->fn_extra);
  if (type->type_id == INETOID || type->type_id == CIDROID)
    return Float8GetDatum(kept::query::numberOfNetwork(PG_GETARG_DATUM(0), PG_GETARG_BOOL(1)));
  if (type->rngelemtype == nullptr)
    return Float8GetDatum(kept::query::positionOf(PG_GETARG_DATUM(0), type->type_id));

  RangeBound ends[2];
  bool empty = false;
  pg::guard([&] { range_deserialize(type, PG_GETARG_RANGE_P(0), &ends[0], &ends[1], &empty); });
  if (empty) PG_RETURN_NULL();
  const RangeBound& end = ends[PG_GETARG_BOOL(1) ? 1 : 0];
  return Float8GetDatum(end.infinite ? (end.lower ? -1 : 1) * kept::query::kHighestPosition
                                     : kept::query::positionOf(end.val, type->rngelemtype->type_id));
}

// Boxes of one hash lie in a band of their own.
KEPT_FUNCTION(kept_extent) {
  const auto band = static_cast<double>(static_cast<std::uint32_t>(PG_GETARG_INT64(0) >> 16));
  const double ends[] = {PG_GETARG_FLOAT8(1), PG_GETARG_FLOAT8(2)};
  auto* box = kept::pg::allocate<BOX>();
  *box = {{std::max(ends[0], ends[1]), band + 0.5}, {std::min(ends[0], ends[1]), band}};
  return BoxPGetDatum(box);
}
