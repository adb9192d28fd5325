#include "engine/signature/definitions.hpp"

#include "catalog/readers.hpp"
#include "catalog/tables/system_table.hpp"
#include "engine/checks/extensions.hpp"
#include "engine/checks/text_body.hpp"
#include "engine/signature/body_names.hpp"
#include "engine/signature/watch.hpp"
#include "pg/values/builtins.hpp"
#include "query/calls.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
#include "catalog/pg_constraint.h"
#include "utils/plancache.h"
#include "utils/varlena.h"
}

namespace kept::engine {
namespace {

// A schema of the path may be made later, or get its name or its grant then.
void watchSchemasOnPath() {
  List* names = NIL;
  pg::call(SplitIdentifierString, pg::copyText(namespace_search_path), ',', &names);
  for (const char* name : pg::each<char>(names)) {
    if (std::strcmp(name, "$user") == 0) name = pg::call(GetUserNameFromId, GetUserId(), false);
    watchRowHash(pg::guard([&] { return GetSysCacheHashValue1(NAMESPACENAME, CStringGetDatum(name)); }));
  }
}

// A new table or type hides one of its name that comes later on the function's search_path.
void watchNamesakes(Oid function, const BodyNames& named) {
  const pg::Settings own = settingsOf(function);
  if (own.empty()) return;
  const pg::CachedRow row(PROCOID, function);
  const auto* form = row.form<FormData_pg_proc>();
  const pg::AsRole as_called(form->prosecdef ? form->proowner : GetUserId());
  const pg::WithSettings with_path(own);
  watchSchemasOnPath();
  for (const Oid schema : pg::each<Oid>(pg::call(fetch_search_path, false))) {
    for (const NamedObject& object : named.objects) {
      watchRowHash(pg::guard(
          [&] { return GetSysCacheHashValue2(TYPENAMENSP, CStringGetDatum(object.name.c_str()), schema); }));
    }
  }
}

}  // namespace

void Definitions::contents(const void* tree) {
  pg::walk(tree, [&](Node* node, int /*depth*/) {
    if (IsA(node, Var) || IsA(node, Const) || IsA(node, RowExpr) || IsA(node, CoerceViaIO) ||
        IsA(node, FuncExpr))
      type(pg::call(exprType, node));
    environment_.node(node);
    if (IsA(node, CoerceToDomain)) constraints(pg::call(exprType, node));
    prints_ = prints_ || IsA(node, XmlExpr) || pg::call(pg::isJsonExpression, node);
    for (const Oid called : query::functionsOf(node)) function(called);
    return true;
  });
}

void Definitions::function(Oid oid) {
  pg::checkStackDepth();
  if (!functions_.insert(oid).second) return;
  watchRow(PROCOID, oid);
  const pg::CachedRow row(PROCOID, oid);
  const auto* form = row.form<FormData_pg_proc>();
  if (form->prosecdef) noteRights(form->proowner);
  prints_ = prints_ || form->provolatile != PROVOLATILE_IMMUTABLE || !pg::isBuiltIn(oid);
  names_collations_ = names_collations_ || oid == F_PG_COLLATION_FOR;
  if (pg::isBuiltIn(oid)) return environment_.builtIn(oid);
  if (const Oid dictionary = defaultDictionaryOf(oid)) environment_.dictionary(dictionary);
  if (form->prosecdef) environment_.role(form->proowner);
  signature_.add(form->prosecdef ? form->proowner : InvalidOid);
  signature_.has_user_functions = true;
  signature_.add(form->proisstrict ? 1 : 0);
  if (form->prokind == PROKIND_AGGREGATE) aggregate(oid);
  if (const auto settings = row.attribute(Anum_pg_proc_proconfig)) {
    const std::string_view text = pg::call(OidOutputFunctionCall, F_ARRAY_OUT, *settings);
    signature_.add(text);
    if (text.find("default_text_search_config") != std::string_view::npos) environment_.type(REGCONFIGOID);
  }
  for (const int column : {Anum_pg_proc_proargdefaults, Anum_pg_proc_prosqlbody}) {
    const auto tree = row.attribute(column);
    if (!tree) continue;
    const std::string text = catalog::textOf(tree);
    signature_.add(text);
    contents(pg::call(stringToNode, text.c_str()));
  }
  signature_.add(catalog::textOf(row.attribute(Anum_pg_proc_prosrc)));
  if (query::hasTextBody(oid)) textBody(oid);
}

// It finds what it uses by name, so a rename changes its meaning, as does a new object under an old name.
void Definitions::textBody(Oid oid) {
  has_text_bodies_ = signature_.has_cached_plans = true;
  const pg::CachedRow row(PROCOID, oid);
  const auto* form = row.form<FormData_pg_proc>();
  type(form->prorettype);
  for (int i = 0; i < form->pronargs; ++i) {
    type(form->proargtypes.values[i]);
    environment_.type(form->proargtypes.values[i]);
  }
  const BodyNames named = namesInBodyOf(oid);
  environment_.textBody(named.names);
  watchNamesakes(oid, named);
  names_types_ = names_types_ || named.names.contains("pg_typeof");
  names_collations_ =
      names_collations_ || named.names.contains("collation") || named.names.contains("pg_collation_for");
  std::ranges::for_each(named.collations, [&](Oid used) { collation(used); });
  for (const NamedObject& object : named.objects) {
    watchRow(NAMESPACEOID, object.schema);
    signature_.add(object.oid);
    signature_.add(object.name);
    if (const char* schema = pg::call(get_namespace_name, object.schema)) signature_.add(schema);
  }
  for (const Oid called : named.functions) function(called);
  for (const Oid used : named.types) {
    watchRow(TYPEOID, used);
    type(used);
    constraints(used);
  }
}

// A body in text can use one without naming it, and so does to_json.
void Definitions::casts() {
  const auto in_use = [&](Oid type) { return pg::isBuiltIn(type) || types_.contains(type); };
  for (const UserCast& cast : userCasts()) {
    const bool to_json = cast.target == JSONOID && types_.contains(cast.source);
    if (!to_json && !(has_text_bodies_ && in_use(cast.source) && in_use(cast.target))) continue;
    signature_.add(cast.oid);
    if (OidIsValid(cast.function)) function(cast.function);
  }
}

void Definitions::finish() {
  do {
    for (const Oid waiting : std::exchange(waiting_types_, {})) describeType(waiting);
    if (prints_) casts();
  } while (!waiting_types_.empty());
  for (const Oid used : names_types_ ? types_ : std::set<Oid>()) {
    watchRow(TYPEOID, used);
    signature_.add(pg::call(format_type_be, used));
  }
  for (const Oid used : names_collations_ ? environment_.collations() : std::set<Oid>()) {
    const pg::CachedRow row(COLLOID, used);
    if (!row) continue;
    watchRow(NAMESPACEOID, row.form<FormData_pg_collation>()->collnamespace);
    signature_.add(pg::call(generate_collation_name, used));
  }
  environment_.sign(signature_, prints_);
}

// They decide whether a cast to the domain fails.
void Definitions::constraints(Oid domain) {
  while (pg::call(get_typtype, domain) == TYPTYPE_DOMAIN && domains_.insert(domain).second) {
    watchRow(TYPEOID, domain);
    const pg::CachedRow row(TYPEOID, domain);
    signature_.add(row.form<FormData_pg_type>()->typnotnull ? 1 : 0);
    for (const Oid constraint : catalog::constraintsOfDomain(domain)) {
      signature_.add(constraint);
      signature_.has_cached_plans = true;
      const pg::CachedRow stored(CONSTROID, constraint);
      if (const auto check = stored ? stored.attribute(Anum_pg_constraint_conbin) : std::nullopt)
        contents(pg::call(stringToNode, catalog::textOf(check).c_str()));
    }
    domain = row.form<FormData_pg_type>()->typbasetype;
  }
}

void Definitions::aggregate(Oid oid) {
  const pg::CachedRow row(AGGFNOID, oid);
  if (!row) return;
  const auto* form = row.form<FormData_pg_aggregate>();
  for (const Oid part : {form->aggtransfn, form->aggfinalfn, form->aggcombinefn, form->aggserialfn,
                         form->aggdeserialfn, form->aggmtransfn, form->aggminvtransfn, form->aggmfinalfn,
                         form->aggsortop, form->aggtranstype, form->aggmtranstype})
    signature_.add(part);
  for (const int column : {Anum_pg_aggregate_agginitval, Anum_pg_aggregate_aggminitval}) {
    const auto initial = row.attribute(column);
    signature_.add(initial ? 1 : 0);
    if (initial) signature_.add(catalog::textOf(initial));
  }
}

void Definitions::describeType(Oid declared) {
  if (pg::isBuiltIn(declared) || !types_.insert(declared).second) return;
  const Oid type = pg::call(getBaseType, declared);
  if (type != declared) return describeType(type);
  for (const Oid inner : {pg::call(get_element_type, type), pg::call(get_range_subtype, type),
                          pg::call(get_multirange_range, type)})
    describeType(inner);
  if (pg::call(type_is_enum, type) && prints_) {
    const std::map<Oid, std::string> labels = catalog::labelsOfEnum(type);
    noteLabels(type, labels);
    for (const auto& label : labels) signature_.add(label.second);
  }
  const Oid relation = pg::call(get_typ_typrelid, type);
  if (!OidIsValid(relation)) return;
  signature_.relations.insert(relation);
  for (const ColumnType& field : typesOf(pg::call(lookup_rowtype_tupdesc_copy, type, -1))) {
    signature_.add(field.name);
    signature_.add(field.type);
    signature_.add(field.modifier);
    signature_.add(field.collation);
    describeType(field.type);
  }
}

void forgetCachedPlans() {
  pg::call(ResetPlanCache);
  pg::call(CallSyscacheCallbacks, CONSTROID, 0U);
}

}  // namespace kept::engine
