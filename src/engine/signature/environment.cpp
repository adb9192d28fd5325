#include "engine/signature/environment.hpp"

#include "catalog/readers.hpp"
#include "engine/checks/built_ins.hpp"
#include "engine/signature/watch.hpp"
#include "pg/handles.hpp"
#include "pg/values/type_parts.hpp"
#include "query/keys/types.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "tsearch/ts_cache.h"
}

namespace kept::engine {
namespace {

std::uint64_t time_zone_data = 0;

std::uint64_t hashOfZone(const pg_tz* zone) {
  constexpr pg_time_t kFirst = -5'000'000'000;  // in 1811
  constexpr pg_time_t kLast = 5'000'000'000;    // in 2128
  Signature rules;
  rules.add(pg_get_timezone_name(const_cast<pg_tz*>(zone)));
  long before = 0;
  long after = 0;
  int summer = 0;
  for (pg_time_t time = kFirst, next = 0; time < kLast; time = next) {
    const int found = pg_next_dst_boundary(&time, &before, &summer, &next, &after, &summer, zone);
    rules.add(before);
    if (found != 1) break;
    rules.add(next);
  }
  return rules.hash;
}

// The recorded version moves too, once the user has rebuilt the indexes that the query may read.
void signCollation(Oid collation, Signature& signature) {
  watchRow(COLLOID, collation);
  if (!pg::CachedRow(COLLOID, collation)) return;
  signature.add(query::actualCollatorVersion(collation));
  signature.add(query::recordedCollatorVersion(collation).value_or(""));
}

// Any ALTER writes the row anew, also the one that only has a dictionary read its files again.
void signRow(int cache, Oid object, Signature& signature) {
  watchTextSearch();
  const pg::CachedRow row(cache, object);
  signature.add(object);
  signature.add(row ? HeapTupleHeaderGetRawXmin(row.tuple()->t_data) : 0);
}

bool isOfTextSearch(Oid type) { return type == REGCONFIGOID || type == REGDICTIONARYOID; }

}  // namespace

void readTimeZoneData() {
  pg_tzenum* zones = pg::call(pg_tzenumerate_start);
  while (const pg_tz* zone = pg::call(pg_tzenumerate_next, zones)) time_zone_data += hashOfZone(zone);
  pg::call(pg_tzenumerate_end, zones);
}

void Environment::node(Node* node) {
  collation(pg::call(exprInputCollation, node));
  if (IsA(node, CollateExpr)) collation(pg::as<CollateExpr>(node)->collOid);
  if (IsA(node, Var)) collation(pg::as<Var>(node)->varcollid);
  if (const auto* value = pg::as<SQLValueFunction>(node);
      IsA(node, SQLValueFunction) && value->op >= SVFOP_CURRENT_ROLE)
    names_the_user_ = true;
  if (const auto* literal = pg::as<Const>(node); IsA(node, Const) && isOfTextSearch(literal->consttype)) {
    (literal->consttype == REGCONFIGOID ? configurations_ : dictionaries_)
        .insert(DatumGetObjectId(literal->constvalue));
  } else if (IsA(node, Var) || IsA(node, Const) || IsA(node, FuncExpr) || IsA(node, CoerceViaIO) ||
             IsA(node, RelabelType) || IsA(node, Param)) {
    type(query::typeOf(node));
  }
}

void Environment::type(Oid type) {
  pg::forEachTypeIn(type, [&](Oid part) {
    any_text_search_ = any_text_search_ || isOfTextSearch(part);
    has_zoned_times_ = has_zoned_times_ || part == TIMESTAMPTZOID || part == TIMETZOID;
  });
}

void Environment::builtIn(Oid function) {
  const std::string_view name = pg::call(get_func_name, function);
  if (usesDefaultConfiguration(function)) configurations_.insert(pg::call(getTSCurrentConfig, false));
  names_the_user_ = names_the_user_ || function == F_CURRENT_USER || function == F_GETPGUSERNAME;
  names_zones_ = names_zones_ || name == "timezone" || name.ends_with("_tz") ||
                 (pg::call(get_func_rettype, function) == TIMESTAMPTZOID && name == "date_trunc");
}

void Environment::textBody(const std::set<std::string>& names) {
  collation(DEFAULT_COLLATION_OID);
  for (const std::string& name : names) {
    any_text_search_ = any_text_search_ || name.starts_with("ts_") || name.ends_with("to_tsvector") ||
                       name.ends_with("to_tsquery") || name == "regconfig" || name == "regdictionary" ||
                       name == "@@";
    names_zones_ = names_zones_ || name.ends_with("zone") || name.ends_with("tz") || name == "to_timestamp";
    names_the_user_ = names_the_user_ || name == "user" || name == "current_user" || name == "current_role" ||
                      name == "getpgusername";
    // A function in C may use the dictionary of its own name, as unaccent does.
    pg::forEachCachedRow(TSDICTNAMENSP, CStringGetDatum(name.c_str()), [&](const void* row) {
      dictionaries_.insert(pg::as<FormData_pg_ts_dict>(row)->oid);
    });
  }
}

void Environment::signTextSearch(Signature& signature) {
  if (any_text_search_) {
    catalog::scanCatalog(TSConfigRelationId, TSConfigOidIndexId, {}, [&](const void* row) {
      configurations_.insert(pg::as<FormData_pg_ts_config>(row)->oid);
    });
    catalog::scanCatalog(TSDictionaryRelationId, TSDictionaryOidIndexId, {}, [&](const void* row) {
      dictionaries_.insert(pg::as<FormData_pg_ts_dict>(row)->oid);
    });
  }
  for (const Oid configuration : configurations_) {
    signRow(TSCONFIGOID, configuration, signature);
    catalog::scanCatalog(TSConfigMapRelationId, TSConfigMapIndexId,
                         {{Anum_pg_ts_config_map_mapcfg, configuration}}, [&](const void* row) {
                           const auto* mapping = pg::as<FormData_pg_ts_config_map>(row);
                           signature.add(mapping->maptokentype);
                           signature.add(mapping->mapdict);
                           dictionaries_.insert(mapping->mapdict);
                         });
  }
  for (const Oid dictionary : dictionaries_) signRow(TSDICTOID, dictionary, signature);
}

void Environment::sign(Signature& signature, bool prints) {
  signTextSearch(signature);
  for (const Oid used : collations_) signCollation(used, signature);
  if (names_zones_ || (has_zoned_times_ && prints)) signature.add(time_zone_data);
  if (!names_the_user_) return;
  role(GetUserId());
  for (const Oid named : roles_) signature.add(pg::call(GetUserNameFromId, named, false));
}

}  // namespace kept::engine
