#include "engine/rowwise_query.hpp"

#include "pg/values/builtins.hpp"
#include "query/calls.hpp"
#include "row/row_format.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {

bool isPlain(const void* tree) {
  return !pg::contains(tree, [](Node* node, int /*depth*/) {
    switch (nodeTag(node)) {
      case T_List:
      case T_TargetEntry:
      case T_CaseWhen:
        return false;
      case T_Var:
      case T_Const:
      case T_FuncExpr:
      case T_OpExpr:
      case T_ScalarArrayOpExpr:
      case T_ArrayExpr:
      case T_BoolExpr:
      case T_NullTest:
      case T_BooleanTest:
      case T_CaseExpr:
      case T_CaseTestExpr:
      case T_CoalesceExpr:
      case T_RelabelType:
        break;
      default:
        return true;
    }
    const Oid type = pg::call(exprType, node);
    return !pg::isBuiltIn(type) || pg::call(get_typtype, type) == TYPTYPE_PSEUDO ||
           pg::call(type_is_rowtype, type) || !std::ranges::all_of(query::functionsOf(node), pg::isBuiltIn);
  });
}

// The change's weight follows its columns, and such a query passes it on as its last value.
std::optional<RowwiseQuery> RowwiseQuery::of(const PlannedStmt* statement) {
  if (!IsA(statement->planTree, NamedTuplestoreScan)) return std::nullopt;
  const Plan* scan = pg::copy(statement->planTree);
  const auto* weight = pg::as<Var>(pg::as<TargetEntry>(llast(scan->targetlist))->expr);
  if (!IsA(weight, Var) || !isPlain(scan->targetlist) || !isPlain(scan->qual)) return std::nullopt;

  ColumnTypes columns(weight->varattno - 1, {INT8OID});

  List* values = pg::call(list_truncate, scan->targetlist, list_length(scan->targetlist) - 1);
  for (const Var* var : pg::nodesIn<Var>(pg::listOf(values, scan->qual), T_Var)) {
    if (var->varattno >= weight->varattno) return std::nullopt;
    columns.at(var->varattno - 1).type = var->vartype;
  }
  List* expressions = NIL;
  for (const auto* target : pg::each<TargetEntry>(values)) pg::append(expressions, target->expr);
  return RowwiseQuery({columns, scan->qual, expressions}, list_length(expressions));
}

void RowwiseQuery::run(delta::Change& change, delta::Sink sink) const {
  RowBuffer result(width_);
  change.forEach([&](Row row, Weight weight) {
    const pg::InContext in_row(expressions_.rowMemory());
    if (expressions_.compute(row, result)) sink(result.row(), weight);
  });
}

}  // namespace kept::engine
