// kept.create_sink, kept.drop_sink, kept.repair_sink and kept.sinks.
#include "api/sinks.hpp"

#include <span>

#include "catalog/addon.hpp"
#include "catalog/columns.hpp"
#include "catalog/declaration/bindings.hpp"
#include "catalog/extension_version.hpp"
#include "catalog/families.hpp"
#include "catalog/rights.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/locks.hpp"
#include "pg/names.hpp"
#include "pg/values/result_set.hpp"
#include "query/analysis.hpp"
#include "query/expand.hpp"
#include "query/upstream.hpp"
#include "sinks/backlog.hpp"
#include "sinks/final_rows.hpp"
#include "sinks/origin.hpp"
#include "sinks/sinks.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/array.h"
}

namespace kept::api {
namespace {

using catalog::Declaration;
using catalog::DeclaredSink;

Declaration lockedDeclaration(Oid view, const char* command) {
  catalog::lockOwned(view, command, ExclusiveLock);
  return catalog::requireDeclaration(view);
}

void requireWritable(Oid target, Oid role) {
  constexpr AclMode kNeeded = ACL_SELECT | ACL_INSERT | ACL_UPDATE | ACL_DELETE;
  if (pg::call(pg_class_aclmask, target, role, kNeeded, ACLMASK_ALL) == kNeeded) return;
  pg::raise(
      {ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied for table " + pg::relationName(target),
       "A sink writes as the owner of its view, who needs SELECT, INSERT, UPDATE and DELETE on the target."});
}

std::vector<catalog::AddonSink> addonSinks() {
  catalog::Addon* addon = catalog::findAddon();
  return addon != nullptr ? addon->sinks() : std::vector<catalog::AddonSink>();
}

bool isAddonSink(const std::string& name) {
  return std::ranges::count(addonSinks(), name, &catalog::AddonSink::name) > 0;
}

void requireNoClash(const std::string& name, Oid target) {
  requireFreeSinkName(name);
  const std::vector<Oid> family = catalog::familyOf(target, NoLock);
  for (const auto& [view, other] : catalog::allSinks()) {
    const Oid taken = catalog::boundRelation(other.target);
    if (taken == target)
      pg::raise({ERRCODE_OBJECT_IN_USE,
                 pg::quotedRelationName(target) + " is already the target of sink \"" + other.name + '"'});
    if (OidIsValid(taken) &&
        std::ranges::find_first_of(family, catalog::familyOf(taken, NoLock)) != family.end())
      pg::raise(
          {ERRCODE_OBJECT_IN_USE,
           pg::quotedRelationName(target) + " shares rows with the target of sink \"" + other.name + '"',
           "Each sink would delete the other's rows.", "Choose a table outside its partitions and parents."});
  }
}

void requireNoLoop(Oid view, Oid target) {
  const std::set<Oid> upstream = query::upstreamOf(query::storedQuery(view));
  if (std::ranges::none_of(catalog::familyOf(target, NoLock),
                           [&](Oid table) { return upstream.contains(table); }))
    return;
  pg::raise({ERRCODE_INVALID_OBJECT_DEFINITION, "materialized view " + pg::quotedRelationName(view) +
                                                    " reads " + pg::quotedRelationName(target) +
                                                    ", so a sink cannot write to it"});
}

// The view's primary key, or its first declared one, or else the first that can be inferred.
std::vector<int> defaultKey(Oid view, const Declaration& declaration) {
  if (!declaration.keys.empty()) {
    const auto primary = std::ranges::find(declaration.keys, true, &catalog::DeclaredKey::primary);
    return (primary != declaration.keys.end() ? *primary : declaration.keys.front()).columns;
  }
  if (!declaration.declared) {
    for (const query::ProvedKey& key : query::analyzeView(view).keys) {
      if (key.columns.size() <= INDEX_MAX_KEYS && !key.columns.empty()) return key.columns;
    }
  }
  pg::raise({ERRCODE_INVALID_PARAMETER_VALUE,
             "materialized view " + pg::quotedRelationName(view) + " has no declared key for a sink to use",
             declaration.declared ? "" : "No columns of its query can be proved to be a key.",
             declaration.declared
                 ? "Add a key to kept.schema, or name columns as in key => ARRAY['id'], enforced => false."
                 : "Name columns as in key => ARRAY['id']. Unless the view has only one row, add enforced => "
                   "false."});
}

void requireNothingLost(Oid view, const Declaration& declaration, const DeclaredSink& declared) {
  const sinks::Sink sink = sinks::openSink(view, declaration, declared);
  const pg::AsRole owner(sink.owner, sink.settings);
  const std::int64_t rows = sinks::countSurplusRows(sink);
  if (rows == 0) return;
  pg::raise({ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
             "sink \"" + sink.name + "\" would delete " + catalog::counted(rows, "row") + " of " +
                 pg::quotedRelationName(sink.target),
             pg::isPopulated(view) ? "A sink keeps one row for each key of its view, and no other."
                                   : "The view has no rows yet.",
             "Choose an empty table, or pass overwrite => true."});
}

// A local target is filled now, and its errors are the caller's.
void start(Oid view, const Declaration& before, const Declaration& after, const DeclaredSink& declared) {
  const sinks::Sink sink = sinks::openSink(view, after, declared);
  for (const Oid table : catalog::familyOf(sink.target, NoLock)) sinks::requireNothingDeferred(table);
  catalog::writeDeclaration(view, after);
  sinks::setOrigin(view, sink.name, sinks::presentOrigin());
  if (sink.foreign || !pg::isPopulated(view)) return sinks::declarationChanged(view, before);
  const pg::AsRole owner(sink.owner, sink.settings);
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  sinks::makeEqual(sink, sinks::allRows(sink));
  sinks::eraseMarks(view, sink.name);
}

void createSink(const std::string& name, Oid view, Oid target,
                const std::optional<std::vector<std::string>>& key, bool enforced, bool overwrite,
                const std::optional<std::string>& final) {
  if (name.empty() || name.size() >= NAMEDATALEN)
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "a sink needs a name of 1 to 63 bytes"});
  const Declaration before = lockedDeclaration(view, "kept.create_sink");
  if (!before.replaces.empty())
    pg::raise({ERRCODE_WRONG_OBJECT_TYPE, "a replacement cannot have a sink", "",
               "Give the sink to its target, which keeps it when the replacement is applied."});
  requireWritable(target, pg::relationOwner(view));
  const ColumnTypes columns = catalog::columnsOf(view);
  DeclaredSink sink{
      name, catalog::bind(target), catalog::mapped(columns, &ColumnType::name),
      key ? sinkKey(view, *key, "Name them as in key => ARRAY['id'].") : defaultKey(view, before), enforced};
  if (final) sink.final = sinks::storedCondition(*final, target);
  requireNoClash(name, target);
  requireNoLoop(view, target);
  if (enforced) requireTrustedKey(view, name, sink.key, "enforced => false");
  if (!overwrite) requireNothingLost(view, before, sink);
  Declaration after = before;
  after.sinks.push_back(sink);
  start(view, before, after, sink);
}

// Locks the sink's view, and gives its declaration without the sink.
struct Removal {
  Removal(const std::string& name, const char* command) {
    // A restore can bring a name twice; the user means the one of their own.
    for (const auto& [candidate, other] : catalog::allSinks()) {
      if (other.name == name && (!OidIsValid(view) || catalog::owns(candidate))) view = candidate;
    }
    if (OidIsValid(view)) with = without = lockedDeclaration(view, command);
    if (std::erase_if(without.sinks, [&](const DeclaredSink& sink) { return sink.name == name; }) == 0)
      pg::raise({ERRCODE_UNDEFINED_OBJECT, "sink \"" + name + "\" does not exist", "",
                 "kept.sinks lists the sinks."});
  }

  Oid view = InvalidOid;
  Declaration with;
  Declaration without;
};

void repairSink(const std::string& name) {
  if (isAddonSink(name)) return catalog::findAddon()->repairSink(name);
  Removal removal(name, "kept.repair_sink");
  DeclaredSink& sink = *std::ranges::find(removal.with.sinks, name, &DeclaredSink::name);
  sinks::takeNewColumns(removal.view, sink);
  sinks::eraseQueued(removal.view, name);
  sinks::eraseMarks(removal.view, name);
  start(removal.view, removal.without, removal.with, sink);
}

// Monitoring neither waits long for a migration nor holds one up: the rollback gives the locks back.
std::optional<bool> isEnforced(Oid view, const DeclaredSink& sink) {
  if (!sink.enforced) return false;
  std::optional<bool> enforced;
  const auto impatient = pg::lockTimeout(100);
  const auto failure = pg::tryAside([&] { enforced = sinks::containsTrustedKey(view, sink.key); });
  pg::raiseIfCancelled(failure);
  return enforced;
}

// The text may quote rows of the target, or columns of the view that the user may not read.
std::optional<Datum> shownSinkError(Oid view, const std::string& error) {
  return pg::textOrNull(error.empty() || catalog::owns(view) ? error : "the view's owner can see why");
}

void addSinkRow(const pg::ResultSet& result, Oid view, const DeclaredSink& sink) {
  const ColumnTypes columns = catalog::columnsOf(view);
  if (columns.size() < sink.columns.size()) return;  // dropped just now
  const Oid target = catalog::boundRelation(sink.target);
  const std::optional<sinks::Mark> mark = OidIsValid(target)
                                              ? sinks::markOf(view, sink)
                                              : sinks::Mark{"table " + sink.target + " does not exist"};
  const bool failed = mark && !mark->error.empty();
  const char* working = !mark ? "ready" : mark->held ? "paused" : "hydrating";
  const char* state = failed ? "error" : pg::isPopulated(view) ? working : "unpopulated";
  const std::optional<bool> enforced = isEnforced(view, sink);
  result.add({catalog::textDatum(sink.name), ObjectIdGetDatum(view),
              OidIsValid(target) ? std::optional(ObjectIdGetDatum(target)) : std::nullopt,
              catalog::textArray(catalog::columnNames(columns, sink.key)),
              enforced ? std::optional(BoolGetDatum(*enforced)) : std::nullopt, catalog::textDatum(state),
              shownSinkError(view, failed ? mark->error : "")});
}

void addSinkRow(const pg::ResultSet& result, const catalog::AddonSink& sink) {
  const ColumnTypes columns = catalog::columnsOf(sink.view);
  if (columns.empty()) return;  // dropped just now
  const std::optional<bool> enforced = isEnforced(sink.view, {.key = sink.key, .enforced = sink.enforced});
  result.add({catalog::textDatum(sink.name), ObjectIdGetDatum(sink.view), std::nullopt,
              catalog::textArray(catalog::columnNames(columns, sink.key)),
              enforced ? std::optional(BoolGetDatum(*enforced)) : std::nullopt,
              catalog::textDatum(sink.state), shownSinkError(sink.view, sink.error)});
}

std::vector<std::string> textsOf(Datum array) {
  Datum* items = nullptr;
  int count = 0;
  pg::guard([&] {
    deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items, nullptr, &count);
  });
  return catalog::mapped(std::span(items, count), catalog::textOf);
}

Datum required(FunctionCallInfo fcinfo, int position, const std::string& name) {
  if (PG_ARGISNULL(position))
    pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, "argument \"" + name + "\" must not be null"});
  return PG_GETARG_DATUM(position);
}

std::string nameArgument(FunctionCallInfo fcinfo) { return catalog::textOf(required(fcinfo, 0, "name")); }

}  // namespace

bool sinkExists(const std::string& name) {
  return isAddonSink(name) ||
         std::ranges::any_of(catalog::allSinks(), [&](const auto& sink) { return sink.second.name == name; });
}

std::vector<int> sinkKey(Oid view, const std::vector<std::string>& names, const char* hint) {
  const ColumnTypes columns = catalog::columnsOf(view);
  std::vector<int> key;
  for (const std::string& name : names) key.push_back(catalog::columnNumber(columns, name));
  if (!key.empty() && key.size() <= INDEX_MAX_KEYS && catalog::asSet(key).size() == key.size()) return key;
  pg::raise({ERRCODE_INVALID_PARAMETER_VALUE,
             "a sink's key must have 1 to " + std::to_string(INDEX_MAX_KEYS) + " different columns", "",
             hint});
}

void requireTrustedKey(Oid view, const std::string& sink, const std::vector<int>& key,
                       const std::string& not_enforced) {
  if (sinks::containsTrustedKey(view, key)) return;
  pg::raise({ERRCODE_INVALID_TABLE_DEFINITION,
             "key (" + catalog::columnList(catalog::columnsOf(view), key) + ") of sink \"" + sink +
                 "\" contains no trusted key of materialized view " + pg::quotedRelationName(view),
             "",
             "kept.schema_of shows the view's keys. With " + not_enforced +
                 ", the target holds one of the rows for each key."});
}

void requireFreeSinkName(const std::string& name) {
  // Held to the end, so that two transactions cannot both find a name or a target free.
  pg::call(LockDatabaseObject, RelationRelationId, catalog::systemTableOid("sink_ledger"), 1, ExclusiveLock);
  if (sinkExists(name)) pg::raise({ERRCODE_DUPLICATE_OBJECT, "sink \"" + name + "\" already exists"});
}

void dropSink(const std::string& name) {
  if (isAddonSink(name)) return catalog::findAddon()->dropSink(name);
  const Removal removal(name, "kept.drop_sink");
  catalog::writeDeclaration(removal.view, removal.without);
  sinks::declarationChanged(removal.view, removal.with);
}

}  // namespace kept::api

using namespace kept;

KEPT_FUNCTION(kept_create_sink) {
  catalog::requireMatchingVersion();  // another has other arguments
  const auto key = PG_ARGISNULL(3) ? std::nullopt : std::optional(api::textsOf(PG_GETARG_DATUM(3)));
  const auto final = PG_ARGISNULL(6) ? std::nullopt : std::optional(catalog::textOf(PG_GETARG_DATUM(6)));
  api::createSink(api::nameArgument(fcinfo), DatumGetObjectId(api::required(fcinfo, 1, "matview")),
                  DatumGetObjectId(api::required(fcinfo, 2, "target")), key,
                  DatumGetBool(api::required(fcinfo, 4, "enforced")),
                  DatumGetBool(api::required(fcinfo, 5, "overwrite")), final);
  PG_RETURN_VOID();
}

KEPT_FUNCTION(kept_drop_sink) {
  api::dropSink(api::nameArgument(fcinfo));
  PG_RETURN_VOID();
}

KEPT_FUNCTION(kept_repair_sink) {
  api::repairSink(api::nameArgument(fcinfo));
  PG_RETURN_VOID();
}

KEPT_FUNCTION(kept_final_of) {
  const Oid view = PG_GETARG_OID(0);
  if (!catalog::maySee(view)) PG_RETURN_NULL();
  for (const catalog::DeclaredSink& sink :
       catalog::readDeclaration(view).value_or(catalog::Declaration{}).sinks) {
    if (sink.name == catalog::textOf(PG_GETARG_DATUM(1)) && !sink.final.empty())
      return catalog::textDatum(sink.final);
  }
  PG_RETURN_NULL();
}

KEPT_FUNCTION(kept_sink_states) {
  catalog::requireMatchingVersion();
  const pg::ResultSet result(fcinfo);
  for (const auto& [view, sink] : catalog::allSinks()) {
    if (catalog::mayMonitor(view)) api::addSinkRow(result, view, sink);
  }
  for (const catalog::AddonSink& sink : api::addonSinks()) {
    if (catalog::mayMonitor(sink.view)) api::addSinkRow(result, sink);
  }
  return 0;
}
