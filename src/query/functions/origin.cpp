#include "query/functions/origin.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

int* positionIn(const void* node) {
  switch (nodeTag(node)) {
      // clang-format off
    case T_Query: return &pg::as<Query>(node)->stmt_location;
    case T_Var: return &pg::as<Var>(node)->location;
    case T_FuncExpr: return &pg::as<FuncExpr>(node)->location;
    case T_OpExpr: return &pg::as<OpExpr>(node)->location;
    case T_CoerceViaIO: return &pg::as<CoerceViaIO>(node)->location;
    case T_SQLValueFunction: return &pg::as<SQLValueFunction>(node)->location;
    default: return nullptr;
      // clang-format on
  }
}

}  // namespace

void markOrigin(Query* body, Oid function) {
  for (const Node* node : pg::nodesIn(body)) {
    if (int* position = positionIn(node)) *position = function <= INT_MAX ? -static_cast<int>(function) : -1;
  }
}

Oid originOf(const void* node) {
  const int* position = positionIn(node);
  return position != nullptr && *position < -1 ? -*position : InvalidOid;
}

}  // namespace kept::query
