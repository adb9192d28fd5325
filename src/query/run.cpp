#include "query/run.hpp"

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/process/activity.hpp"
#include "pg/process/memory_budget.hpp"
#include "pg/scans/removed_rows.hpp"
#include "pg/values/builtins.hpp"
#include "pg/values/result_set.hpp"
#include "query/calls.hpp"
#include "query/function_reads.hpp"
#include "query/lower.hpp"
#include "query/scan_positions.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "executor/tstoreReceiver.h"
#include "optimizer/planner.h"
#include "utils/queryenvironment.h"
}

namespace kept::query {
namespace {

struct Receiver {
  DestReceiver callbacks;
  FunctionRef<void(delta::Row, int)> receive;
  MemoryContext per_row;
  std::size_t wanted;
};

bool receiveRow(TupleTableSlot* slot, DestReceiver* self) {
  auto* receiver = reinterpret_cast<Receiver*>(self);
  slot_getallattrs(slot);
  MemoryContext outer = MemoryContextSwitchTo(receiver->per_row);
  pg::entry([&] {
    ignoreFunctionReads([&] {
      receiver->receive({slot->tts_values, slot->tts_isnull}, slot->tts_tupleDescriptor->natts);
    });
  });
  MemoryContextSwitchTo(outer);
  MemoryContextReset(receiver->per_row);
  pg::ActivityReport::countRow();
  return --receiver->wanted > 0;
}

ParamListInfo clockOf(const Inputs& inputs) {
  ParamListInfo parameters = pg::call(makeParamList, 2);
  parameters->params[kClockParameter - 1] = {TimestampTzGetDatum(inputs.now), false, 0, TIMESTAMPTZOID};
  parameters->params[kPreviousClockParameter - 1] = {TimestampTzGetDatum(inputs.before), false, 0,
                                                     TIMESTAMPTZOID};
  return parameters;
}

bool isLarge(const Query* query) {
  constexpr int kMostRelations = 16;
  return std::ranges::count(pg::nodesIn<RangeTblEntry>(query, T_RangeTblEntry), RTE_RELATION,
                            &RangeTblEntry::rtekind) > kMostRelations;
}

// The algebra's nesting is not a join order that anyone chose, so the planner may undo it, and bring
// `searched` relations together in one search for an order. To try every order of ten inputs that share a key
// would take it seconds and gigabytes.
PlannedStmt* planWith(Query* query, const char* searched, const pg::Settings& others, int options = 0) {
  pg::Settings settings{{"jit", "off"},
                        {"from_collapse_limit", searched},
                        {"join_collapse_limit", searched},
                        {"geqo", "on"},
                        {"geqo_threshold", "10"}};
  settings.insert(settings.end(), others.begin(), others.end());
  const pg::WithSettings tuned(settings);
  return pg::call(standard_planner, query, "", options, nullptr);
}

// A search over only some of the relations may find no order that their lateral references allow.
PlannedStmt* planChange(Query* query, const char* searched) {
  const pg::Settings settings{{"random_page_cost", "1.1"}, {"geqo_effort", "1"}};
  const auto entries = pg::nodesIn<RangeTblEntry>(query, T_RangeTblEntry);
  if (std::ranges::none_of(entries, &RangeTblEntry::lateral) ||
      std::ranges::count(entries, RTE_JOIN, &RangeTblEntry::rtekind) == 0)
    return planWith(query, searched, settings);
  PlannedStmt* planned = nullptr;
  const auto error = pg::trySubtransaction([&] { planned = planWith(pg::copy(query), searched, settings); });
  return pg::tolerate(ERRCODE_INTERNAL_ERROR, error) ? planned : planWith(query, "1000", settings);
}

// It has many searches. At PostgreSQL's default size they take half a second, which only a costly query
// repays.
PlannedStmt* planLarge(Query* query) {
  constexpr Cost kWorthSearching = 100'000;
  PlannedStmt* quick = planWith(pg::copy(query), "4", {{"geqo_effort", "1"}});
  return quick->planTree->total_cost < kWorthSearching ? quick : planWith(query, "8", {});
}

// A session that waits for a fill has them as it would for a stock view. But the rows may have to wait in a
// temporary file, and a user's function must run where its reads are checked.
bool mayHaveWorkers(const Query* query) {
  const auto is_users = [](Oid function) {
    return !pg::isBuiltIn(function) && pg::call(get_func_namespace, function) != pg::extensionSchema();
  };
  const auto calls_users = [&](Node* node, int /*depth*/) {
    return std::ranges::any_of(functionsOf(node), is_users);
  };
  return MyBackendType == B_BACKEND && temp_file_limit < 0 && !pg::contains(query, calls_users);
}

// Nothing can be written while there are parallel workers, so the rows wait until those are done.
class Spool {
 public:
  Spool() : rows_(pg::call(tuplestore_begin_heap, false, false, operatorBudgetKb())) {
    pg::call(SetTuplestoreDestReceiverParams, receiver, rows_, CurrentMemoryContext, false, nullptr, nullptr);
  }

  void passOn(TupleDesc descriptor, DestReceiver* to) {
    pg::guard([&] {
      TupleTableSlot* slot = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
      while (tuplestore_gettupleslot(rows_, true, false, slot) && to->receiveSlot(slot, to))
        CHECK_FOR_INTERRUPTS();
      ExecDropSingleTupleTableSlot(slot);
      tuplestore_end(rows_);
    });
  }

  DestReceiver* const receiver = pg::call(CreateTuplestoreDestReceiver);

 private:
  Tuplestorestate* rows_;
};

}  // namespace

PlannedStmt* plan(Query* query, Workload workload) {
  if (workload == Workload::AsWritten) return pg::call(standard_planner, query, "", 0, nullptr);
  if (workload == Workload::Whole || workload == Workload::Fill) {
    if (isLarge(query)) return planLarge(query);
    return planWith(query, "11", {},
                    workload == Workload::Fill && mayHaveWorkers(query) ? CURSOR_OPT_PARALLEL_OK : 0);
  }
  return planChange(query, workload == Workload::OrderedChange ? "4" : "11");
}

QueryEnvironment* environmentOf(const Inputs& inputs) {
  QueryEnvironment* environment = pg::call(create_queryEnv);
  int position = 0;
  for (const ArgumentRows& argument : inputs.arguments)
    pg::call(register_ENR, environment,
             pg::namedRows(argumentName(position++), argument.descriptor, argument.rows));
  return environment;
}

double estimatedRows(const PlannedStmt* statement) { return statement->planTree->plan_rows; }

void run(PlannedStmt* statement, const Inputs& inputs, FunctionRef<void(delta::Row, int)> receive) {
  const pg::Arena memory("pg_kept query");
  const pg::Arena per_row("pg_kept row");
  const pg::InContext in_memory(memory);
  const auto start = [](DestReceiver* /*self*/, int /*operation*/, TupleDesc /*descriptor*/) {};
  const auto stop = [](DestReceiver* /*self*/) {};
  Receiver receiver{{receiveRow, start, stop, stop, DestNone},
                    receive,
                    per_row.context(),
                    inputs.most_rows > 0 ? inputs.most_rows : SIZE_MAX};
  QueryEnvironment* environment = environmentOf(inputs);
  ParamListInfo clock = clockOf(inputs);
  pg::ActivityReport::expect(estimatedRows(statement));
  std::optional<Spool> spool;
  if (statement->parallelModeNeeded) spool.emplace();
  QueryDesc* query = pg::call(CreateQueryDesc, statement, "", GetActiveSnapshot(), InvalidSnapshot,
                              spool ? spool->receiver : &receiver.callbacks, clock, environment, 0);
  pg::call(standard_ExecutorStart, query, EXEC_FLAG_SKIP_TRIGGERS);
  pg::call(pg::passRemovedRowsIn, query->planstate);
  try {
    pg::call(pg::runToCompletion, query);
  } catch (const pg::Error& error) {
    if (!error.transient()) noteScanPositions(query->planstate);
    throw;
  }
  TupleDesc descriptor = spool ? pg::call(CreateTupleDescCopy, query->tupDesc) : nullptr;
  pg::guard([&] {
    standard_ExecutorFinish(query);
    standard_ExecutorEnd(query);
    FreeQueryDesc(query);
  });
  if (spool) spool->passOn(descriptor, &receiver.callbacks);
}

}  // namespace kept::query
