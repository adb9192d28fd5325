#include "sinks/statement.hpp"

#include "pg/names.hpp"
#include "query/lower.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/queryenvironment.h"
}

namespace kept::sinks {
namespace {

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

std::string rowsName() { return query::argumentName(0); }

Statement::Statement(const Sink& sink, const std::string& sql, RowBag* rows, const ColumnTypes& parameters)
    : query::Statement(describe(sql, rows, parameters),
                       [&](Query* analyzed) { return rewriteFor(sink, analyzed); }) {}

}  // namespace kept::sinks
