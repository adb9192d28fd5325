#include "engine/checks/call_walk.hpp"

#include "catalog/tables/system_table.hpp"
#include "pg/values/builtins.hpp"
#include "pg/values/type_parts.hpp"
#include "query/calls.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_cast.h"
}

namespace kept::engine {

void CallWalk::expression(Node* node) {
  judge(node);
  for (const Oid called : query::functionsOf(node)) {
    if (!pg::isBuiltIn(called)) {
      usersFunction(called);
      continue;
    }
    judgeBuiltIn(called, node);
    if (pg::call(func_volatile, called) == PROVOLATILE_STABLE && called != F_PG_TYPEOF &&
        called != F_PG_COLLATION_FOR)
      printedTypes(node);
  }
  if (IsA(node, XmlExpr) || pg::call(pg::isJsonExpression, node)) printedTypes(node);
}

// Those of the node's own value and of its arguments. to_json and its like call a user's cast of any part.
void CallWalk::printedTypes(Node* node) {
  pg::walk(node, [&](Node* value, int /*depth*/) {
    if (IsA(value, Query)) return false;
    if (IsA(value, List) || IsA(value, TargetEntry) || IsA(value, SortGroupClause)) return true;
    judgePrinted(query::typeOf(value));
    pg::forEachTypeIn(query::typeOf(value), [&](Oid part) {
      const pg::CachedRow cast(CASTSOURCETARGET, part, JSONOID);
      if (cast && !pg::isBuiltIn(part) && OidIsValid(cast.form<FormData_pg_cast>()->castfunc))
        usersFunction(cast.form<FormData_pg_cast>()->castfunc);
    });
    return value == node;
  });
}

void CallWalk::parsedBody(const Node* body) {
  for (Node* node : pg::nodesIn(body)) expression(node);
}

void CallWalk::textBody(const TextBody& body) {
  for (const Query* analyzed : body.analyzed) parsedBody(pg::as<Node>(analyzed));
  for (const Oid relation : body.relations) judgeNamedRelation(relation);
  for (Node* keyword : body.keywords) expression(keyword);
  for (const TextBody::Call& call : body.calls) namedCall(call, body);
}

// Which overload is meant is not known. Each of a user's may be.
void CallWalk::namedCall(const TextBody::Call& call, const TextBody& body) {
  for (const Oid function : call.candidates) {
    if (pg::isBuiltIn(function)) continue;
    const bool has_body = query::hasTextBody(function) || query::parsedBodyOf(function) != nullptr;
    if (has_body || !call.for_effect) usersFunction(function);
    if (!call.for_effect) impliedCalls(function);
  }
  judgeNamedCall(call, body);
}

// Those of its default arguments, and an aggregate's own.
void CallWalk::impliedCalls(Oid function) {
  const pg::CachedRow row(PROCOID, function);
  if (const auto defaults = row.attribute(Anum_pg_proc_proargdefaults))
    parsedBody(pg::as<Node>(pg::call(stringToNode, catalog::textOf(defaults).c_str())));
  if (row.form<FormData_pg_proc>()->prokind != PROKIND_AGGREGATE) return;
  auto* call = KEPT_NODE(Aggref);
  call->aggfnoid = function;
  for (const Oid part : query::functionsOf(pg::as<Node>(call))) {
    if (part != function) namedCall({{part}, "", false}, {});
  }
}

}  // namespace kept::engine
