// The plan holds only the tests. Which targets pass them is decided at each execution, from the
// statistics that the query's own snapshot sees, so a cached plan cannot go wrong. Every filter is still
// applied to every row that is read.
//
// Choosing must raise no error that the filter would not. So it never runs a subquery: the scan goes page
// by page until the filter has needed the result, and then chooses again.
#include "planner/target_scan.hpp"

#include "pg/user_code.hpp"
#include "planner/target_tests.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "nodes/extensible.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
}

namespace kept::planner {
namespace {

constexpr const char* kScanName = "Kept Targets";
constexpr double kShareForUnknownValues = 0.5;

// Lives as long as the query's memory.
struct Selection {
  stats::LayoutPtr layout;  // none in parallel mode, where it could not be resolved
  std::optional<stats::Statistics> targets{};
  std::optional<store::PageRanges> pages{};
  std::vector<const ParamExecData*> awaited{};  // results of subqueries that have not run
  std::size_t next_range = 0;
  BlockNumber next_page = 0;
  std::int64_t read = 0;  // by the present scan
  std::int64_t skipped = 0;
  std::int64_t read_earlier = 0;
  std::int64_t skipped_earlier = 0;

  [[nodiscard]] bool mustChoose() const {
    return !pages ||
           std::ranges::any_of(awaited, [](const auto* result) { return result->execPlan == nullptr; });
  }
  void restart() {
    pages.reset();
    next_page = 0;
    read_earlier += std::exchange(read, 0);
    skipped_earlier += std::exchange(skipped, 0);
  }
};

struct TargetScanState {
  CustomScanState scan;
  Selection* selection;
  MemoryContextCallback release;
  List* values;
  TupleTableSlot* stored;
  TableScanDesc pages;
  bool in_range;
};

const CustomScan* planOf(const TargetScanState* state) { return pg::as<CustomScan>(state->scan.ss.ps.plan); }

// False if the value awaits a subquery, or fails.
bool computeOperand(TargetScanState* state, int position, TargetFilter::Value& value) {
  ExprContext* context = state->scan.ss.ps.ps_ExprContext;
  auto& awaited = state->selection->awaited;
  const std::size_t awaited_before = awaited.size();
  bool may_fail = false;
  for (const Node* node : pg::nodesIn(list_nth(planOf(state)->custom_exprs, position))) {
    if (IsA(node, Param) && pg::as<Param>(node)->paramkind == PARAM_EXEC) {
      const ParamExecData* result = &context->ecxt_param_exec_vals[pg::as<Param>(node)->paramid];
      if (result->execPlan != nullptr) awaited.push_back(result);
    }
    may_fail = may_fail || !(IsA(node, Const) || IsA(node, Param) || IsA(node, RelabelType));
  }
  if (awaited.size() > awaited_before || (may_fail && IsInParallelMode())) return false;
  const auto compute = [&] {
    bool null = false;
    value = pg::call(ExecEvalExprSwitchContext, pg::as<ExprState>(list_nth(state->values, position)), context,
                     &null);
    if (null) value.reset();
  };
  if (may_fail) return !pg::attempt(compute);
  compute();
  return true;
}

void chooseTargets(TargetScanState* state) {
  Selection& selection = *state->selection;
  const Oid view = RelationGetRelid(state->scan.ss.ss_currentRelation);
  selection.next_range = 0;
  selection.awaited.clear();
  selection.pages = {{0, MaxBlockNumber}};
  if (!selection.layout) return;
  const pg::Arena memory("pg_kept targets");
  const pg::InContext in_memory(memory);
  if (!selection.targets)
    selection.targets = stats::readStatistics(view, state->scan.ss.ps.state->es_snapshot);
  const TargetTests tests{pg::as<List>(lsecond(planOf(state)->custom_private)), planOf(state)->custom_exprs};
  const TargetFilter filter(*selection.layout, tests, [&](int position, TargetFilter::Value& value) {
    return computeOperand(state, position, value);
  });
  TargetFilter::Choice choice =
      filter.choose(*selection.targets, state->scan.ss.ss_currentRelation->rd_rel->relfilenode);
  selection.pages = std::move(choice.pages);
  selection.read = choice.read;
  selection.skipped = choice.skipped;
  const bool no_statistics = !selection.pages->empty() && selection.pages->back().last == MaxBlockNumber;
  if (no_statistics) selection.awaited.clear();
}

// PostgreSQL calls what follows, and its errors pass through: there is nothing to destroy.

bool startNextRange(TargetScanState* state) {
  Selection* selection = state->selection;
  if (selection->mustChoose()) {
    pg::entry([&] {
      const auto own_query = pg::asCaller();
      chooseTargets(state);
    });
  }
  const store::PageRanges& ranges = *selection->pages;
  while (selection->next_range < ranges.size() && ranges[selection->next_range].last < selection->next_page)
    ++selection->next_range;
  if (selection->next_range == ranges.size()) return false;
  store::PageRange range = ranges[selection->next_range];
  range.first = std::max(range.first, selection->next_page);
  if (!selection->awaited.empty()) range.last = range.first;
  selection->next_page = range.last + 1;
  ItemPointerData first;
  ItemPointerData last;
  ItemPointerSet(&first, range.first, FirstOffsetNumber);
  ItemPointerSet(&last, range.last, MaxOffsetNumber);
  if (state->pages == nullptr) {
    state->pages = table_beginscan_tidrange(state->scan.ss.ss_currentRelation,
                                            state->scan.ss.ps.state->es_snapshot, &first, &last);
  } else {
    table_rescan_tidrange(state->pages, &first, &last);
  }
  return true;
}

TupleTableSlot* nextStoredRow(ScanState* node) {
  auto* state = pg::as<TargetScanState>(node);
  TupleTableSlot* row = ExecClearTuple(node->ss_ScanTupleSlot);
  while (!state->in_range ||
         !table_scan_getnextslot_tidrange(state->pages, ForwardScanDirection, state->stored)) {
    CHECK_FOR_INTERRUPTS();
    state->in_range = startNextRange(state);
    if (!state->in_range) return row;
  }
  const int used = intVal(linitial(planOf(state)->custom_private));
  slot_getsomeattrs(state->stored, used);
  std::copy_n(state->stored->tts_values, used, row->tts_values);
  std::copy_n(state->stored->tts_isnull, used, row->tts_isnull);
  return ExecStoreVirtualTuple(row);
}

void beginScan(CustomScanState* node, EState* executor, int /*flags*/) {
  auto* state = pg::as<TargetScanState>(node);
  const Oid view = RelationGetRelid(node->ss.ss_currentRelation);
  state->values = ExecInitExprList(planOf(state)->custom_exprs, &node->ss.ps);
  state->stored = table_slot_create(node->ss.ss_currentRelation, &executor->es_tupleTable);
  std::fill_n(node->ss.ss_ScanTupleSlot->tts_isnull,
              RelationGetNumberOfAttributes(node->ss.ss_currentRelation), true);
  pg::entry([&] { state->selection = new Selection{IsInParallelMode() ? nullptr : stats::layoutOf(view)}; });
  state->release = {[](void* selection) { delete static_cast<Selection*>(selection); }, state->selection,
                    nullptr};
  MemoryContextRegisterResetCallback(executor->es_query_cxt, &state->release);
}

const CustomExecMethods kExecution = [] {
  CustomExecMethods methods{};
  methods.CustomName = kScanName;
  methods.BeginCustomScan = beginScan;
  methods.ExecCustomScan = [](CustomScanState* node) {
    return ExecScan(&node->ss, nextStoredRow,
                    [](ScanState* /*node*/, TupleTableSlot* /*row*/) { return true; });
  };
  methods.EndCustomScan = [](CustomScanState* node) {
    if (TableScanDesc pages = pg::as<TargetScanState>(node)->pages) table_endscan(pages);
  };
  methods.ReScanCustomScan = [](CustomScanState* node) {
    pg::as<TargetScanState>(node)->selection->restart();
    pg::as<TargetScanState>(node)->in_range = false;
    ExecScanReScan(&node->ss);
  };
  methods.ExplainCustomScan = [](CustomScanState* node, List* /*ancestors*/, ExplainState* output) {
    if (node->ss.ps.instrument == nullptr) return;
    const Selection* selection = pg::as<TargetScanState>(node)->selection;
    pg::explainCount("Targets Read", selection->read_earlier + selection->read, output);
    pg::explainCount("Targets Skipped", selection->skipped_earlier + selection->skipped, output);
  };
  return methods;
}();

Node* createState(CustomScan* /*plan*/) {
  auto* state = static_cast<TargetScanState*>(palloc0(sizeof(TargetScanState)));
  NodeSetTag(state, T_CustomScanState);
  state->scan.methods = &kExecution;
  return pg::as<Node>(state);
}

const CustomScanMethods kPlan{kScanName, createState};

// The path's private list holds the last column in use, the steps and the values.
Plan* createPlan(PlannerInfo* /*root*/, RelOptInfo* relation, CustomPath* path, List* outputs, List* filters,
                 List* /*children*/) {
  CustomScan* plan = makeNode(CustomScan);
  plan->methods = &kPlan;
  plan->flags = path->flags;
  plan->scan.scanrelid = relation->relid;
  plan->scan.plan.targetlist = outputs;
  plan->scan.plan.qual = extract_actual_clauses(filters, false);
  plan->custom_private = list_truncate(list_copy(path->custom_private), 2);
  plan->custom_exprs = pg::as<List>(lthird(path->custom_private));
  return &plan->scan.plan;
}

const CustomPathMethods kPath{kScanName, createPlan, nullptr};

// None if the query reads a system column, which a copy of the values would lack.
std::optional<int> lastColumnUsed(RelOptInfo* relation, List* filters) {
  Bitmapset* used = nullptr;
  pg::call(pull_varattnos, pg::as<Node>(pg::listOf(relation->reltarget->exprs, filters)), relation->relid,
           &used);
  int last = 0;
  for (int member = -1; (member = bms_next_member(used, member)) >= 0;) {
    const int column = member + FirstLowInvalidHeapAttributeNumber;
    if (column < 0) return std::nullopt;
    last = std::max<int>(last, column == 0 ? relation->max_attr : column);
  }
  return last;
}

void estimateCost(PlannerInfo* root, Path& path, Oid view, const stats::Layout& layout,
                  const TargetTests& tests) {
  const RelOptInfo* relation = path.parent;
  bool all_known = true;
  const TargetFilter filter(layout, tests, [&](int position, TargetFilter::Value& value) {
    const auto* constant = pg::as<Const>(
        pg::call(estimate_expression_value, root, pg::as<Node>(list_nth(tests.values, position))));
    if (IsA(constant, Const) && !constant->constisnull) value = constant->constvalue;
    all_known = all_known && IsA(constant, Const);
    return IsA(constant, Const);
  });
  const auto targets = stats::readStatistics(view, nullptr);
  double pages = 0;
  for (const store::PageRange& range : filter.choose(targets, stats::fileOf(view)).pages)
    pages += 1.0 + range.last - range.first;
  const double share =
      std::min(pages / std::max<double>(relation->pages, 1), all_known ? 1.0 : kShareForUnknownValues);
  pg::call(cost_seqscan, &path, root, path.parent, nullptr);
  // Even where it seems to skip nothing it is preferred to a plain scan, since a later execution may.
  path.total_cost = path.startup_cost + (path.total_cost - path.startup_cost) * (0.05 + 0.9 * share);
}

void offerPath(PlannerInfo* root, RelOptInfo* relation, Oid view) {
  const auto declaration = catalog::readDeclaration(view);
  if (!declaration || declaration->fields.partition_by.empty()) return;
  if (pg::CachedRow(RELOID, view).form<FormData_pg_class>()->relam != HEAP_TABLE_AM_OID) return;
  const stats::LayoutPtr layout = stats::layoutOf(view);
  List* filters = pg::call(extract_actual_clauses, relation->baserestrictinfo, false);
  const TargetTests tests = targetTestsFor(*layout, filters, static_cast<int>(relation->relid));
  const std::optional<int> last_column = lastColumnUsed(relation, filters);
  if (!layout->partitioned() || tests.steps == NIL || !last_column) return;

  auto* path = KEPT_NODE(CustomPath);
  path->methods = &kPath;
  path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
  path->custom_private = pg::listOf(pg::call(makeInteger, *last_column), tests.steps, tests.values);
  path->path.pathtype = T_CustomScan;
  path->path.parent = relation;
  path->path.pathtarget = relation->reltarget;
  estimateCost(root, path->path, view, *layout, tests);
  pg::call(add_path, relation, &path->path);
}

}  // namespace

// Maintenance, which runs as a restricted operation, may read rows whose statistics are yet to be written.
void offerTargetScan(PlannerInfo* root, RelOptInfo* relation, const RangeTblEntry* entry) {
  if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_MATVIEW ||
      relation->baserestrictinfo == NIL)
    return;
  if (!skipping_enabled || entry->tablesample != nullptr || relation->lateral_relids != nullptr ||
      IS_DUMMY_REL(relation))
    return;
  if (!InSecurityRestrictedOperation() && !IsInParallelMode())
    pg::entry([&] {
      const auto own_query = pg::asCaller();
      offerPath(root, relation, entry->relid);
    });
}

void installTargetScan() { pg::call(RegisterCustomScanMethods, &kPlan); }

}  // namespace kept::planner
