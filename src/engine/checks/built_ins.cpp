#include "engine/checks/built_ins.hpp"

#include <array>
#include <string_view>

#include "pg/handles.hpp"
#include "pg/values/type_parts.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

using FunctionNames = std::initializer_list<std::string_view>;

// They rest on the pinned settings and on the time zone data.
const FunctionNames kOfTimes{"age",
                             "date",
                             "date_add",
                             "date_in",
                             "date_out",
                             "date_part",
                             "date_subtract",
                             "date_trunc",
                             "extract",
                             "generate_series",
                             "in_range",
                             "interval_in",
                             "interval_out",
                             "interval_pl_timestamptz",
                             "make_timestamptz",
                             "overlaps",
                             "time",
                             "time_in",
                             "timestamp",
                             "timestamp_in",
                             "timestamp_out",
                             "timestamptz",
                             "timestamptz_in",
                             "timestamptz_mi_interval",
                             "timestamptz_out",
                             "timestamptz_pl_interval",
                             "timetz",
                             "timetz_in",
                             "timezone",
                             "to_char",
                             "to_date",
                             "to_timestamp"};

// They rest on the pinned settings, or on the database's encoding.
const FunctionNames kOfSettings{
    "cash_in",   "cash_out", "convert", "convert_from",        "convert_to",          "getdatabaseencoding",
    "length",    "money",    "numeric", "pg_char_to_encoding", "pg_encoding_to_char", "pg_options_to_table",
    "to_number", "xml",      "xml_in",  "xml_is_well_formed"};

// They print or read values of any type, and are as repeatable as that type's own functions.
const FunctionNames kOfTypes{
    "anytextcat",     "array_in",  "array_out",     "array_to_json",  "array_to_string", "concat",
    "concat_ws",      "domain_in", "enum_first",    "enum_in",        "enum_last",       "enum_out",
    "enum_range",     "format",    "multirange_in", "multirange_out", "pg_typeof",       "quote_literal",
    "quote_nullable", "range_in",  "range_out",     "record_in",      "record_out",      "row_to_json",
    "textanycat",     "to_json",   "to_jsonb"};

const FunctionNames kOfJson{
    "json_agg",       "json_build_",  "json_object_agg",  "json_populate_record", "json_to_record",
    "jsonb_agg",      "jsonb_build_", "jsonb_object_agg", "jsonb_path_",          "jsonb_populate_record",
    "jsonb_to_record"};

// The signature has the default configuration, and the owner's name.
const FunctionNames kOfDefaultConfiguration{
    "get_current_ts_config", "json_to_tsvector", "jsonb_to_tsvector",   "phraseto_tsquery",
    "plainto_tsquery",       "to_tsquery",       "to_tsvector",         "ts_headline",
    "ts_match_tq",           "ts_match_tt",      "websearch_to_tsquery"};
const FunctionNames kOfSignedNames{"current_user",     "getpgusername", "pg_collation_for",
                                   "regconfigin",      "regconfigout",  "regdictionaryin",
                                   "regdictionaryout", "ts_parse",      "ts_token_type"};

// PostgreSQL calls these IMMUTABLE, but they read the catalog, the timeline or a library's version.
const FunctionNames kOnlyCalledImmutable{"icu_unicode_version",    "pg_indexam_progress_phasename",
                                         "pg_partition_root",      "pg_walfile_name",
                                         "pg_walfile_name_offset", "satisfies_hash_partition"};

bool isListed(FunctionNames names, std::string_view name) { return std::ranges::count(names, name) > 0; }

// Such as date_lt_timestamptz.
bool comparesTimes(std::string_view name) {
  const auto is_time = [](std::string_view type) {
    return isListed({"date", "timestamp", "timestamptz"}, type);
  };
  return std::ranges::count(name, '_') == 2 && is_time(name.substr(0, name.find('_'))) &&
         is_time(name.substr(name.rfind('_') + 1));
}

bool hasOneOffset(const pg_tz* zone) {
  long offset = 0;
  return zone != nullptr && pg_get_timezone_offset(zone, &offset);
}

// A time of day has no date, so these take the offset that the zone has today.
bool readsTodaysOffset(const FormData_pg_proc& function, const std::string& zone) {
  if (function.prorettype != TIMETZOID || function.provolatile == PROVOLATILE_IMMUTABLE) return false;
  const Oid first = function.proargtypes.values[0];
  if (first == TIMESTAMPTZOID) return false;
  if (first != TEXTOID) return !hasOneOffset(session_timezone);
  return zone.empty() || !hasOneOffset(pg::call(pg_tzset, zone.c_str()));
}

}  // namespace

bool isRepeatable(Oid built_in, const std::string& zone) {
  const pg::CachedRow row(PROCOID, built_in);
  const auto* form = row.form<FormData_pg_proc>();
  const std::string_view name = NameStr(form->proname);
  if (form->provolatile == PROVOLATILE_IMMUTABLE) return !isListed(kOnlyCalledImmutable, name);
  const bool from_today = name == "age" && form->pronargs == 1;
  if (form->provolatile == PROVOLATILE_VOLATILE || from_today || readsTodaysOffset(*form, zone)) return false;
  const auto has_name = [&](FunctionNames names) { return isListed(names, name); };
  return std::ranges::any_of(
             std::array{kOfTimes, kOfSettings, kOfTypes, kOfDefaultConfiguration, kOfSignedNames},
             has_name) ||
         comparesTimes(name) ||
         std::ranges::any_of(kOfJson, [&](std::string_view start) { return name.starts_with(start); });
}

bool usesDefaultConfiguration(Oid built_in) {
  const pg::CachedRow row(PROCOID, built_in);
  const auto* form = row.form<FormData_pg_proc>();
  return form->provolatile == PROVOLATILE_STABLE && isListed(kOfDefaultConfiguration, NameStr(form->proname));
}

bool holdsObjectNames(Oid type) {
  constexpr std::array<Oid, 10> kNaming{REGPROCOID,      REGPROCEDUREOID, REGOPEROID, REGOPERATOROID,
                                        REGCLASSOID,     REGCOLLATIONOID, REGTYPEOID, REGROLEOID,
                                        REGNAMESPACEOID, ACLITEMOID};
  return pg::containsType(type, [&](Oid part) { return std::ranges::count(kNaming, part) > 0; });
}

}  // namespace kept::engine
