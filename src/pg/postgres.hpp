// PostgreSQL's headers. Include this last, and only from a .cpp file: it redefines names such as
// printf, Min and foreach, which would break a C++ header that came after it.
#pragma once

// A server built without NLS redefines what this declares, and <locale> includes it.
#if __has_include(<libintl.h>)
#include <libintl.h>
#endif

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "pg/error.hpp"
#include "pg/fwd.hpp"
#include "pg/memory.hpp"

// clang-format off
extern "C" {
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "postmaster/bgworker.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/wait_event.h"
}

#include "pg/nodes.hpp"
#include "pg/compat/queries.hpp"
// clang-format on

// Defines a SQL-callable function whose C++ body follows; the body may throw.
#define KEPT_FUNCTION(name)                                      \
  static Datum name##_body(FunctionCallInfo fcinfo);             \
  extern "C" {                                                   \
  PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                      \
  PG_FUNCTION_INFO_V1(name);                                     \
  Datum name(PG_FUNCTION_ARGS) {                                 \
    return kept::pg::entry([&] { return name##_body(fcinfo); }); \
  }                                                              \
  }                                                              \
  static Datum name##_body([[maybe_unused]] FunctionCallInfo fcinfo)
