#include "query/functions/surroundings.hpp"

#include <array>
#include <optional>
#include <set>
#include <string_view>

#include "pg/handles.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"
#include "query/functions/body.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/reloptions.h"
#include "catalog/pg_language.h"
}

namespace kept::query {
namespace {

// What a body may rest on.
struct Needs {
  bool role = false;
  bool path = false;
  bool settings = false;
  bool vouching = false;  // it has a call that is accepted only under an IMMUTABLE function
};

List* clausesOf(const pg::CachedRow& function) {
  return pg::call(untransformRelOptions, function.attribute(Anum_pg_proc_proconfig).value_or(0));
}

bool isPath(const DefElem* clause) { return pg_strcasecmp(clause->defname, "search_path") == 0; }

bool changesOnlySpeed(std::string_view setting) {
  constexpr std::array kParts{"enable_",     "jit",       "parallel", "_cost",           "_mem",
                              "_timeout",    "_messages", "geqo",     "_collapse_limit", "plan_cache_mode",
                              "row_security"};  // a table whose policies apply is refused
  return setting.find('.') == std::string_view::npos && std::ranges::any_of(kParts, [&](const char* part) {
           return setting.find(part) != std::string_view::npos;
         });
}

// Even functions that are marked IMMUTABLE read these, such as quote_ident and float8out.
bool changesImmutables(const char* setting) {
  return std::ranges::any_of(std::array{"quote_all_identifiers", "extra_float_digits", "bytea_output"},
                             [&](const char* name) { return pg_strcasecmp(setting, name) == 0; });
}

// A parsed body has no names of its own to look up, but what it calls may have.
bool mayLookUpNames(Oid function, std::set<Oid>& seen) {
  if (pg::isBuiltIn(function) || !seen.insert(function).second ||
      pg::each<DefElem>(clausesOf(pg::CachedRow(PROCOID, function))).any(isPath))
    return false;
  return hasTextBody(function) || pg::contains(parsedBodyOf(function), [&](Node* node, int /*depth*/) {
           return std::ranges::any_of(functionsOf(node),
                                      [&](Oid called) { return mayLookUpNames(called, seen); });
         });
}

void addCall(Oid function, Needs& needs) {
  const pg::CachedRow row(PROCOID, function);
  const auto* form = row.form<FormData_pg_proc>();
  const bool immutable = form->provolatile == PROVOLATILE_IMMUTABLE;
  if (pg::isBuiltIn(function)) {
    const bool reads_setting = std::string_view(NameStr(form->proname)) == "current_setting";
    needs.role = needs.role || function == F_CURRENT_USER || function == F_GETPGUSERNAME;
    needs.path = needs.path || reads_setting || function == F_PG_TYPEOF || function == F_PG_COLLATION_FOR;
    needs.settings = needs.settings || !immutable;
    needs.vouching = needs.vouching || reads_setting || form->provolatile == PROVOLATILE_VOLATILE;
    return;
  }
  const bool compiled = form->prolang == ClanguageId || form->prolang == INTERNALlanguageId;
  needs.role = needs.role || !compiled;
  std::set<Oid> seen;
  needs.path = needs.path || mayLookUpNames(function, seen);
  needs.settings = needs.settings || !compiled || !immutable;
  needs.vouching = needs.vouching || (!immutable && !isOneQuery(function));
}

Needs needsOf(const Query* body) {
  Needs needs;
  const auto is_named = [](Oid type) { return type == REGCONFIGOID || type == REGDICTIONARYOID; };
  for (Node* node : pg::nodesIn(body)) {
    for (const Oid function : functionsOf(node)) addCall(function, needs);
    if (IsA(node, SQLValueFunction)) {
      needs.role = needs.role || pg::as<SQLValueFunction>(node)->op >= SVFOP_CURRENT_ROLE;
      needs.settings = true;
    }
    needs.settings = needs.settings || IsA(node, CoerceViaIO) || IsA(node, XmlExpr) ||
                     pg::call(pg::isJsonExpression, node);
    if (IsA(node, CoerceViaIO))
      needs.path = needs.path || is_named(typeOf(node)) || is_named(typeOf(pg::as<CoerceViaIO>(node)->arg));
  }
  return needs;
}

std::optional<std::string> valueOf(const char* setting) {
  const char* value = pg::call(GetConfigOption, setting, true, false);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::vector<Oid> usersSchemasOnPath() {
  std::vector<Oid> schemas;
  for (const Oid schema : pg::each<Oid>(pg::call(fetch_search_path, false))) {
    if (schema != PG_CATALOG_NAMESPACE && !pg::call(isTempNamespace, schema)) schemas.push_back(schema);
  }
  return schemas;
}

}  // namespace

bool meansTheSameInCaller(const Query* body, Oid function) {
  const pg::CachedRow row(PROCOID, function);
  const auto* form = row.form<FormData_pg_proc>();
  const Needs needs = needsOf(body);
  if (needs.vouching && form->provolatile == PROVOLATILE_IMMUTABLE) return false;
  if (needs.role && form->prosecdef && form->proowner != GetUserId()) return false;
  if (clausesOf(row) == NIL) return true;

  const auto surroundings = [&] {
    std::vector<std::optional<std::string>> values;
    for (const auto* clause : pg::each<DefElem>(clausesOf(row))) {
      if (changesImmutables(clause->defname) ||
          (needs.settings && !isPath(clause) && !changesOnlySpeed(clause->defname)))
        values.push_back(valueOf(clause->defname));
    }
    return std::pair(values, needs.path ? usersSchemasOnPath() : std::vector<Oid>());
  };
  const auto callers = surroundings();
  bool same = false;
  asCalled(function, [&] { same = surroundings() == callers; });
  return same;
}

}  // namespace kept::query
