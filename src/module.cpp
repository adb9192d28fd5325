#include "api/install.hpp"
#include "ddl/utility.hpp"
#include "immediate/hooks.hpp"
#include "pg/user_code.hpp"
#include "planner/hooks.hpp"
#include "query/function_reads.hpp"

#include "pg/postgres.hpp"

extern "C" {
PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init();  // NOLINT(bugprone-reserved-identifier)
}

void _PG_init() {  // NOLINT(bugprone-reserved-identifier)
  kept::pg::entry([] {
    kept::pg::installUserCodeCheck();
    kept::query::installFunctionReadCheck();
    kept::api::install();
    kept::ddl::installDeclarationHooks();
    kept::planner::installHooks();
    kept::immediate::installHooks();
    kept::pg::call(MarkGUCPrefixReserved, "kept");
  });
}
