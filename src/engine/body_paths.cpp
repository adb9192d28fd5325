#include "engine/body_paths.hpp"

#include <optional>
#include <set>

#include "catalog/readers.hpp"
#include "catalog/tables/system_table.hpp"
#include "engine/checks/call_walk.hpp"
#include "engine/checks/places.hpp"
#include "engine/signature/body_names.hpp"
#include "pg/compat/plpgsql.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"
#include "pg/values/sql_text.hpp"
#include "query/calls.hpp"
#include "query/expand.hpp"
#include "query/functions/write_out.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_constraint.h"
}

namespace kept::engine {
namespace {

using Schemas = std::vector<Oid>;

constexpr const char* kSafePath = "A kept view runs its functions with search_path set to pg_catalog.";

std::string nameOf(Oid function) { return pg::call(format_procedure_qualified, function); }

std::string pathOf(const Schemas& schemas) {
  std::vector<std::string> names;
  for (const Oid schema : schemas) {
    if (const char* name = pg::call(get_namespace_name, schema)) names.push_back(pg::quoteIdentifier(name));
  }
  names.emplace_back("pg_temp");
  return pg::join(names);
}

std::string cureFor(Oid function, const Schemas& schemas) {
  return "ALTER FUNCTION " + nameOf(function) + " SET search_path = " + pathOf(schemas) + ';';
}

// What such a function calls runs with its path too.
bool hasOwnPath(Oid function) {
  return std::ranges::count(settingsOf(function), "search_path", &pg::Settings::value_type::first) > 0;
}

// PL/pgSQL does not look up a declaration's type again once a session has compiled the function.
void addHiddenTypes(Oid function, TextBody& body) {
  const std::set<std::string> names = namesInBodyOf(function).names;
  Oid* arguments = nullptr;
  int count = 0;
  const Oid result = pg::call(get_func_signature, function, &arguments, &count);
  for (const Oid declared : body.types) {
    const Oid element = pg::call(get_element_type, declared);
    const pg::CachedRow row(TYPEOID, OidIsValid(element) ? element : declared);
    const auto* type = row.form<FormData_pg_type>();
    // Variables are often named as the tables are whose rows they hold.
    const bool passed = OidIsValid(type->typrelid) &&
                        (declared == result || std::count(arguments, arguments + count, declared) > 0);
    const std::string name = NameStr(type->typname);
    if (!passed && !pg::call(TypeIsVisible, type->oid) && names.contains(name) &&
        !names.contains(pg::call(get_namespace_name, type->typnamespace)))
      body.missing.emplace("type \"" + name + "\" does not exist", ERRCODE_UNDEFINED_OBJECT);
  }
}

// Nor the table of a `name.column%TYPE`. Where it does and misses it, that is a syntax error before 17.
void addTablesOfTypes(Oid function, TextBody& body) {
  const std::string source = catalog::textOf(pg::CachedRow(PROCOID, function).attribute(Anum_pg_proc_prosrc));
  const std::vector<pg::Token> tokens = pg::tokenize(source);
  for (std::size_t i = 1; i + 4 < tokens.size(); ++i) {
    const std::string& table = tokens[i].word;
    if (tokens[i - 1].symbol != '.' && tokens[i + 1].symbol == '.' && tokens[i + 3].symbol == '%' &&
        tokens[i + 4].is("type") && !OidIsValid(pg::call(RelnameGetRelid, table.c_str())))
      body.missing.emplace("relation \"" + table + "\" does not exist", ERRCODE_UNDEFINED_TABLE);
  }
}

// The expressions that a cast to a domain evaluates.
std::vector<Node*> checksOf(const Node* node) {
  std::vector<Node*> checks;
  if (!IsA(node, CoerceToDomain)) return checks;
  for (Oid domain = pg::as<CoerceToDomain>(node)->resulttype; OidIsValid(domain);
       domain = pg::CachedRow(TYPEOID, domain).form<FormData_pg_type>()->typbasetype) {
    for (const Oid constraint : catalog::constraintsOfDomain(domain)) {
      if (const auto check = pg::CachedRow(CONSTROID, constraint);
          check && check.attribute(Anum_pg_constraint_conbin))
        checks.push_back(pg::as<Node>(
            pg::call(stringToNode, catalog::textOf(check.attribute(Anum_pg_constraint_conbin)).c_str())));
    }
  }
  return checks;
}

TextBody readWith(const Schemas& schemas, Oid function) {
  TextBody body;
  TextBody declared;  // what is known even if the body does not compile
  const auto error = pg::attempt([&] {
    const pg::WithSettings with_path(pg::Settings{{"search_path", pathOf(schemas)}});
    if (pg::isPlpgsql(function)) addTablesOfTypes(function, declared);
    body = textBodyOf(function);
    if (pg::isPlpgsql(function)) addHiddenTypes(function, body);
  });
  body.missing.merge(declared.missing);
  if (error) body.missing.emplace(error->what(), error->code());
  return body;
}

// PostgreSQL's own error is preferred, which has the types of the arguments.
std::optional<pg::Report> missedBy(const TextBody& safe, const TextBody& wider) {
  std::optional<pg::Report> missed;
  for (const auto& [message, code] : safe.missing) {
    if (isMissingName(code) && !wider.missing.contains(message) &&
        (!missed || message.size() > missed->message.size()))
      missed = {code, message};
  }
  return missed;
}

std::set<Oid> usersFunctionsIn(const TextBody& body) {
  std::set<Oid> functions;
  for (const Query* statement : body.analyzed) {
    for (Node* node : pg::nodesIn(statement))
      std::ranges::copy(query::functionsOf(node), std::inserter(functions, functions.end()));
  }
  std::erase_if(functions, pg::isBuiltIn);
  return functions;
}

// As the = of citext gives way to that of text.
std::optional<pg::Report> namesakeIn(const TextBody& safe, const TextBody& in_session) {
  if (safe.analyzed.size() != in_session.analyzed.size()) return std::nullopt;
  const std::set<Oid> found = usersFunctionsIn(safe);
  for (const Oid meant : usersFunctionsIn(in_session)) {
    if (!found.contains(meant))
      return pg::Report{ERRCODE_AMBIGUOUS_FUNCTION,
                        "a built-in function would be used in place of " + nameOf(meant)};
  }
  return std::nullopt;
}

class NameCheck final : public CallWalk {
 public:
  NameCheck(Schemas session, std::set<Oid> passed)
      : session_(std::move(session)), visited_(std::move(passed)) {}

  std::optional<pg::Report> faultIn(const Query* expanded) {
    for (Node* node : pg::nodesIn(expanded)) {
      expression(node);
      if (first_ && place_.empty()) place_ = placeOf(expanded, node);
    }
    if (!first_) return first_;
    first_->detail += ' ' + place_;
    first_->hint = "Run " + pg::join(cures_, " ");
    return first_;
  }

 private:
  void usersFunction(Oid function) override {
    pg::checkStackDepth();
    if (!visited_.insert(function).second || hasOwnPath(function)) return;
    if (!query::hasTextBody(function)) return parsedBody(query::parsedBodyOf(function));
    const TextBody safe = readWith({}, function);
    const TextBody in_session = readWith(session_, function);
    Schemas needed = session_;
    std::optional<pg::Report> fault = missedBy(safe, in_session);
    if (!fault) fault = namesakeIn(safe, in_session);
    TextBody best = in_session;
    for (const Oid schema :
         best.missing.empty() ? std::set<Oid>() : schemasWith(namesInBodyOf(function).names)) {
      Schemas wider = needed;
      wider.push_back(schema);
      const TextBody better = readWith(wider, function);
      const std::optional<pg::Report> missed = missedBy(best, better);
      if (!missed) continue;
      if (!fault) fault = missed;
      std::tie(needed, best) = std::pair(wider, better);
    }
    if (!fault) return textBody(safe);
    fault->detail = "Function " + nameOf(function) + " names it without its schema. " + kSafePath;
    if (!first_) first_ = fault;
    cures_.push_back(cureFor(function, needed));
  }

  void judge(Node* node) override {
    const auto* entry = pg::as<RangeTblEntry>(node);
    if (IsA(node, RangeTblEntry) && query::isSource(entry)) judgeNamedRelation(entry->relid);
    for (const Node* check : checksOf(node)) parsedBody(check);
  }

  void judgeNamedRelation(Oid relation) override {
    if (pg::call(get_rel_relkind, relation) == RELKIND_VIEW && views_.insert(relation).second)
      parsedBody(pg::as<Node>(query::storedQuery(relation)));
  }

  const Schemas session_;
  std::set<Oid> visited_;
  std::set<Oid> views_;
  std::optional<pg::Report> first_;
  std::string place_;
  std::vector<std::string> cures_;
};

// The bare name of the innermost one that an error's context has, as function "f" or as function s.f(int).
std::string firstFunctionIn(const std::string& context) {
  constexpr std::string_view kWord = "function ";
  const std::size_t word = context.find(kWord);
  if (word == std::string::npos) return "";
  std::string name = context.substr(word + kWord.size());
  name.erase(std::min({name.find_first_of("(\n"), name.find("\" "), name.size()}));
  std::erase(name, '"');
  return name.substr(name.rfind('.') + 1);
}

void addFunctionsOf(const void* tree, std::set<Oid>& functions);

// By names alone, which costs little and cannot fail.
void addFunction(Oid function, std::set<Oid>& functions) {
  pg::checkStackDepth();
  if (pg::isBuiltIn(function) || hasOwnPath(function) || !functions.insert(function).second) return;
  if (!query::hasTextBody(function)) return addFunctionsOf(query::parsedBodyOf(function), functions);
  for (const Oid named : namesInBodyOf(function).functions) addFunction(named, functions);
}

void addFunctionsOf(const void* tree, std::set<Oid>& functions) {
  for (Node* node : pg::nodesIn(tree)) {
    for (const Oid function : query::functionsOf(node)) addFunction(function, functions);
    for (const Node* check : checksOf(node)) addFunctionsOf(check, functions);
  }
}

std::optional<pg::Report> faultInNames(const Query* analyzed, Oid owner,
                                       const catalog::Declaration& declaration) {
  Schemas session;
  for (const Oid schema : pg::each<Oid>(pg::call(fetch_search_path, false))) {
    if (schema != PG_CATALOG_NAMESPACE && !pg::call(isAnyTempNamespace, schema)) session.push_back(schema);
  }
  const pg::AsRole as_owner(owner, declaration.settings);
  const bool writes_out = declaration.maintain.followsChanges();
  return NameCheck(session, writes_out ? query::writeOut(analyzed).found_by_extension : std::set<Oid>())
      .faultIn(query::expandViews(analyzed));
}

}  // namespace

void requireFoundNames(const Query* analyzed, Oid owner, const catalog::Declaration& declaration) {
  if (const auto fault = faultInNames(analyzed, owner, declaration)) pg::raise(*fault);
}

void refuseNamesakes(const Query* analyzed, Oid owner, const catalog::Declaration& declaration) {
  const auto fault = faultInNames(analyzed, owner, declaration);
  if (fault && fault->code == ERRCODE_AMBIGUOUS_FUNCTION) pg::raise(*fault);
}

PathHints::PathHints(const Query* expanded) {
  std::set<Oid> functions;
  addFunctionsOf(expanded, functions);
  for (const Oid function : functions) {
    if (!query::hasTextBody(function)) continue;
    const std::set<Oid> schemas = schemasWith(namesInBodyOf(function).names);
    if (!schemas.empty())
      cures_.emplace(pg::call(get_func_name, function), cureFor(function, {schemas.begin(), schemas.end()}));
  }
}

void PathHints::around(FunctionRef<void()> work) const {
  try {
    work();
  } catch (const pg::Error& error) {
    if (!isMissingName(error.code())) throw;
    pg::Report report = error.report();
    const std::string culprit =
        firstFunctionIn(report.detail + (error.data()->context != nullptr ? error.data()->context : ""));
    if (!cures_.contains(culprit)) throw;
    report.detail = "It stands in function \"" + culprit + "\". " + kSafePath;
    report.hint = "If its body names that without a schema, run";
    for (auto [cure, end] = cures_.equal_range(culprit); cure != end; ++cure)
      report.hint += ' ' + cure->second;
    report.position = 0;
    pg::raise(report);
  }
}

}  // namespace kept::engine
