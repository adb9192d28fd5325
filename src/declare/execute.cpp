// kept.execute: runs each statement as its native spelling would run.
#include "catalog/ledger.hpp"
#include "declare/dialect.hpp"
#include "declare/sql_text.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
}

namespace kept::declare {
namespace {

[[noreturn]] void unsupported(const std::string& what) {
  pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED, what + " is not supported by this version of pg_kept"});
}

void runNative(RawStmt* statement, const std::string& text) {
  const char* source = pg::copyText(text);
  Query* analyzed = pg::call(parse_analyze_fixedparams, statement, source, nullptr, 0, nullptr);
  const List* planned = pg::call(pg_plan_queries, pg::listOf(analyzed), source, 0, nullptr);
  pg::call(ProcessUtility, pg::as<PlannedStmt>(linitial(planned)), source, false, PROCESS_UTILITY_QUERY,
           nullptr, nullptr, None_Receiver, nullptr);
}

bool exists(const RangeVar* name) {
  return OidIsValid(pg::call(get_relname_relid, name->relname, pg::call(RangeVarGetCreationNamespace, name)));
}

void run(const CreateCommand& command, const std::string& text) {
  const RangeVar* name = pg::as<CreateTableAsStmt>(command.statement->stmt)->into->rel;
  if (command.replaces != nullptr || (command.or_replace && exists(name))) unsupported("replacing a view");
  widening(text, command.schema_start, command.schema_end,
           [&] { pointingInto(text, [&] { runNative(command.statement, text); }); });
}

void run(const ApplyReplacementCommand& /*command*/, const std::string& /*text*/) {
  unsupported("APPLY REPLACEMENT");
}

void run(const SwapSchemasCommand& /*command*/, const std::string& /*text*/) { unsupported("SWAP WITH"); }

void execute(const std::string& text) {
  for (const Command& command : parseCommands(text)) {
    pg::call(CommandCounterIncrement);
    const pg::UseSnapshot snapshot(pg::call(GetTransactionSnapshot));
    std::visit([&](const auto& kind) { run(kind, text); }, command);
  }
}

}  // namespace
}  // namespace kept::declare

KEPT_FUNCTION(kept_execute) {
  if (PG_ARGISNULL(0)) kept::pg::raise({ERRCODE_NULL_VALUE_NOT_ALLOWED, "the statements must not be null"});
  kept::declare::execute(kept::catalog::textOf(PG_GETARG_DATUM(0)));
  PG_RETURN_VOID();
}
