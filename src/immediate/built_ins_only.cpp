#include "immediate/built_ins_only.hpp"

#include "pg/names.hpp"
#include "pg/values/builtins.hpp"

#include "pg/postgres.hpp"

namespace kept::immediate {
namespace {

bool hasPlainIndexes(Oid view) {
  const pg::OpenRelation relation(view, AccessShareLock);
  for (const Oid oid : pg::each<Oid>(pg::call(RelationGetIndexList, relation.get()))) {
    const pg::OpenRelation index(oid, AccessShareLock);
    for (const Node* expression : pg::each<Node>(pg::call(RelationGetIndexExpressions, index.get()))) {
      const auto* call = pg::as<FuncExpr>(expression);
      const bool ours = IsA(expression, FuncExpr) && call->funcid == pg::extensionFunction("row_hash");
      if (!(ours ? engine::isPlain(call->args) : engine::isPlain(expression))) return false;
    }
    if (!engine::isPlain(pg::call(RelationGetIndexPredicate, index.get()))) return false;
  }
  return true;
}

}  // namespace

bool runsOnlyBuiltIns(engine::Program& program) {
  if (program.circuit() == nullptr || program.signature().has_user_functions ||
      !program.declaration.sinks.empty() || !program.declaration.fields.partition_by.empty())
    return false;
  bool plain = hasPlainIndexes(program.view);
  for (const algebra::Plan* node : algebra::nodesOf(program.circuit()->root())) {
    for (const algebra::ColumnId column : node->columns)
      plain = plain && pg::isBuiltIn(program.expressions().typeOf(column).type);
    if (node->as<algebra::Totals>() || node->as<algebra::Counts>()) continue;
    plain = plain && !algebra::isStateful(*node);
    algebra::withExpressions(*node, [&](algebra::Expr expr) {
      plain = plain && engine::isPlain(expr.handle);
      return expr;
    });
  }
  return plain;
}

}  // namespace kept::immediate
