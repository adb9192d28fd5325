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

}  // namespace

std::string rowsName() { return query::argumentName(0); }

Statement::Statement(const Sink& sink, const std::string& sql, RowBag* rows, const ColumnTypes& parameters) {
  for (const ColumnType& parameter : parameters) parameters_.push_back(parameter.type);
  if (rows != nullptr) inputs_.arguments.push_back(rows->asArgument());
  const pg::InContext in_statement(memory_);
  environment_ = pg::call(create_queryEnv);
  if (rows != nullptr) {
    auto* relation = pg::allocate<EphemeralNamedRelationData>();
    relation->md = {pg::copyText(rowsName()), InvalidOid, inputs_.arguments[0].descriptor,
                    ENR_NAMED_TUPLESTORE, static_cast<double>(rows->size())};
    relation->reldata = inputs_.arguments[0].rows;
    pg::call(register_ENR, environment_, relation);
  }
  text_ = pg::copyText(sql);
  auto* parsed = pg::as<RawStmt>(linitial(pg::call(raw_parser, text_, RAW_PARSE_DEFAULT)));
  Query* analyzed = pg::call(parse_analyze_fixedparams, parsed, text_, parameters_.data(),
                             static_cast<int>(parameters_.size()), environment_);
  requireSameRelations(sink, analyzed);
  const List* rewritten = pg::call(pg_rewrite_query, analyzed);
  if (list_length(rewritten) != 1 || pg::as<Query>(linitial(rewritten))->querySource != QSRC_ORIGINAL)
    pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
               "a sink cannot write to " + pg::quotedRelationName(sink.target) + ", which has rules", "",
               "Use triggers instead."});
  plan_ = query::plan(pg::as<Query>(linitial(rewritten)), query::Workload::Change);
}

void Statement::select(FunctionRef<void(Row)> receive) const {
  query::run(plan_, inputs_, [&](Row row, int /*columns*/) { receive(row); });
}

std::uint64_t Statement::modify(Row parameters) const {
  const pg::Arena memory("pg_kept sink write");
  const pg::InContext in_memory(memory);
  ParamListInfo values = pg::call(makeParamList, static_cast<int>(parameters_.size()));
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    values->params[i] = {parameters.values[i], parameters.nulls[i], PARAM_FLAG_CONST, parameters_[i]};
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  return pg::guard([&] {
    QueryDesc* query = CreateQueryDesc(plan_, text_, GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
                                       values, environment_, 0);
    standard_ExecutorStart(query, 0);
    pg::runToCompletion(query);
    const std::uint64_t count = query->estate->es_processed;
    standard_ExecutorFinish(query);
    standard_ExecutorEnd(query);
    FreeQueryDesc(query);
    CommandCounterIncrement();
    return count;
  });
}

}  // namespace kept::sinks
