#include "sinks/sql.hpp"

#include <set>

#include "pg/names.hpp"
#include "query/lower.hpp"
#include "store/locator.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_operator.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/queryenvironment.h"
}

namespace kept::sinks {
namespace {

std::string ofGiven(const Sink& sink, std::size_t column) {
  return sink.foreign ? '$' + std::to_string(column + 1) : ofRow(column);
}

std::string equality(Oid type) {
  const pg::CachedRow row(OPEROID,
                          pg::call(lookup_type_cache, pg::call(getBaseType, type), TYPECACHE_EQ_OPR)->eq_opr);
  const auto* form = row.form<FormData_pg_operator>();
  return " OPERATOR(" + pg::quoteIdentifier(pg::call(get_namespace_name, form->oprnamespace)) + '.' +
         NameStr(form->oprname) + ") ";
}

bool storesEqualValuesAlike(const ColumnType& type) {
  static const std::set<Oid> kTypes{BOOLOID,        INT2OID, INT4OID,  INT8OID, DATEOID,   TIMESTAMPOID,
                                    TIMESTAMPTZOID, UUIDOID, BYTEAOID, TEXTOID, VARCHAROID};
  return kTypes.contains(pg::call(getBaseType, type.type)) &&
         (!OidIsValid(type.collation) || pg::call(get_collation_isdeterministic, type.collation));
}

// The sink task holds no lock on the view while it writes, so a schema can be renamed under it.
void requireSameRelations(const Sink& sink, const Query* query) {
  pg::walk(query, [&](Node* node, int /*depth*/) {
    const auto* entry = pg::as<RangeTblEntry>(node);
    if (!IsA(node, RangeTblEntry) || entry->rtekind != RTE_RELATION) return true;
    if (entry->relid == (strcmp(entry->eref->aliasname, "v") == 0 ? sink.view : sink.target)) return true;
    pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE,
               "a schema was renamed while sink \"" + sink.name + "\" was writing"});
  });
}

Query* rewriteFor(const Sink& sink, Query* analyzed) {
  requireSameRelations(sink, analyzed);
  const List* rewritten = pg::call(pg_rewrite_query, analyzed);
  if (list_length(rewritten) == 1 && pg::as<Query>(linitial(rewritten))->querySource == QSRC_ORIGINAL)
    return pg::as<Query>(linitial(rewritten));
  pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
             "a sink cannot write to " + pg::quotedRelationName(sink.target) + ", which has rules", "",
             "Use triggers instead."});
}

query::Sql describe(const std::string& text, RowBag* rows, const ColumnTypes& parameters) {
  query::Sql sql{.text = text, .workload = query::Workload::Change};
  if (rows != nullptr) sql.arguments.push_back(rows);
  for (const ColumnType& parameter : parameters) sql.parameters.push_back(parameter.type);
  return sql;
}

}  // namespace

std::string listOf(const std::vector<std::size_t>& columns, Term term, const char* separator) {
  std::vector<std::string> terms;
  terms.reserve(columns.size());
  for (const std::size_t column : columns) terms.push_back(term(column));
  return pg::join(terms, separator);
}

std::string baseTypeName(Oid type) {
  return pg::call(format_type_with_typemod, pg::call(getBaseType, type), -1);
}

std::string Sql::ofView(std::size_t column) const {
  return "v." + pg::quoteIdentifier(sink_.from[column].name);
}
std::string Sql::ofTarget(std::size_t column) const { return "t." + nameInTarget(column); }
std::string Sql::view() const { return pg::qualifiedRelationName(sink_.view) + " v"; }
std::string Sql::target() const { return pg::qualifiedRelationName(sink_.target) + " AS t"; }
std::string Sql::weight() const { return ofRow(all_.size()); }
std::string Sql::rowKey() const { return listOf(sink_.key, ofRow); }
std::string Sql::rowColumns() const { return listOf(all_, ofRow); }

std::string Sql::viewColumns() const {
  return listOf(all_, [&](std::size_t column) { return ofView(column); });
}

std::string Sql::rowsWith(Pattern pattern, const char* weights) const {
  const auto test = [&](std::size_t column) {
    return ofRow(column) +
           (isNull(pattern, column) ? " IS NOT DISTINCT FROM NULL" : " IS DISTINCT FROM NULL");
  };
  return "(SELECT * FROM " + rowsName() + " r WHERE " + listOf(sink_.key, test, " AND ") +
         (weights != nullptr ? " AND " + weight() + weights : "") + ") r";
}

std::string Sql::matchesView(Pattern pattern) const {
  const auto stored = [&](std::size_t column) { return ofView(column); };
  return matches(pattern, sink_.from, stored, ofRow) + hashCondition();
}

std::string Sql::erase(Pattern pattern, const char* weights) const {
  return "DELETE FROM " + target() + (sink_.foreign ? "" : " USING " + rowsWith(pattern, weights)) +
         " WHERE " + matchesTarget(pattern);
}

std::string Sql::update(Pattern pattern) const {
  const auto assignment = [&](std::size_t column) {
    return nameInTarget(column) + " = " + ofGiven(sink_, column);
  };
  return "UPDATE " + target() + " SET " + listOf(sink_.updated, assignment) +
         (sink_.foreign ? "" : " FROM " + rowsWith(pattern, " > 0")) + " WHERE " + matchesTarget(pattern);
}

std::string Sql::insertAll() const { return insert() + rowsName() + " r"; }

// The count has every row deleted before the first is inserted.
std::string Sql::reinsert(Pattern pattern) const {
  std::string names = listOf(all_, [&](std::size_t column) { return nameInTarget(column); });
  std::string values = rowColumns();
  for (const std::string& other : sink_.others) {
    names += ", " + pg::quoteIdentifier(other);
    values += ", t." + pg::quoteIdentifier(other);
  }
  return "WITH gone AS (" + erase(pattern, " > 0") + " RETURNING " + values + ") INSERT INTO " + target() +
         " (" + names + ") OVERRIDING SYSTEM VALUE SELECT * FROM gone WHERE (SELECT count(*) FROM gone) > 0";
}

std::string Sql::insertMissing(Pattern pattern) const {
  return insert() + rowsWith(pattern, " > 0") + " WHERE NOT EXISTS (SELECT FROM " + target() + " WHERE " +
         matchesTarget(pattern) + ')';
}

std::string Sql::nameInTarget(std::size_t column) const { return pg::quoteIdentifier(sink_.to[column].name); }

bool Sql::isNull(Pattern pattern, std::size_t column) const {
  return (pattern >> (std::ranges::find(sink_.key, column) - sink_.key.begin()) & 1U) != 0;
}

std::string Sql::insert() const {
  return "INSERT INTO " + target() + " (" +
         listOf(all_, [&](std::size_t column) { return nameInTarget(column); }) +
         ") OVERRIDING SYSTEM VALUE SELECT " + rowColumns() + " FROM ";
}

std::string Sql::matches(Pattern pattern, const ColumnTypes& types, Term stored, Term given) const {
  const auto equal = [&](std::size_t column) {
    if (isNull(pattern, column)) return stored(column) + " IS NOT DISTINCT FROM NULL";
    return stored(column) + "::" + baseTypeName(types[column].type) + equality(types[column].type) +
           given(column) + "::" + baseTypeName(types_[column].type);
  };
  return listOf(sink_.key, equal, " AND ");
}

std::string Sql::matchesTarget(Pattern pattern) const {
  const auto stored = [&](std::size_t column) { return ofTarget(column); };
  return matches(pattern, sink_.to, stored, [&](std::size_t column) { return ofGiven(sink_, column); });
}

// A view with no declared key may have an index only on a hash of stored values. That finds a key
// if it covers no other column, and equal values are stored alike.
std::string Sql::hashCondition() const {
  const auto locator = store::findLocator(sink_.view, catalog::requireDeclaration(sink_.view));
  const auto usable = [&](std::size_t column) {
    return std::ranges::count(sink_.key, column) > 0 && storesEqualValuesAlike(sink_.from[column]);
  };
  if (!locator || !locator->hashed || !std::ranges::all_of(locator->columns, usable)) return "";
  return " AND kept.row_hash(" +
         listOf(locator->columns, [&](std::size_t column) { return ofView(column); }) + ") = kept.row_hash(" +
         listOf(locator->columns, ofRow) + ')';
}

std::string rowsName() { return query::argumentName(0); }

Statement::Statement(const Sink& sink, const std::string& sql, RowBag* rows, const ColumnTypes& parameters)
    : query::Statement(describe(sql, rows, parameters),
                       [&](Query* analyzed) { return rewriteFor(sink, analyzed); }) {}

}  // namespace kept::sinks
