#include "pg/compat/lateral_joins.hpp"

#include <algorithm>

#include "pg/postgres.hpp"

namespace kept::pg {
namespace {

struct JoinTree {
  std::vector<int> padded;         // the lateral inputs of left joins
  std::vector<Node**> equalities;  // those of inner joins and filters

  void addCondition(Node*& condition) {
    if (is_andclause(condition)) {
      List* parts = as<BoolExpr>(condition)->args;
      for (int i = 0; i < list_length(parts); ++i)
        addCondition(*reinterpret_cast<Node**>(list_nth_cell(parts, i)));
    } else if (is_opclause(condition) && list_length(as<OpExpr>(condition)->args) == 2 &&
               call(op_mergejoinable, as<OpExpr>(condition)->opno,
                    call(exprType, call(get_leftop, condition)))) {
      equalities.push_back(&condition);
    }
  }

  void add(Node* node, const Query* query) {
    if (IsA(node, FromExpr)) {
      for (Node* item : each<Node>(as<FromExpr>(node)->fromlist)) add(item, query);
      addCondition(as<FromExpr>(node)->quals);
    } else if (auto* join = as<JoinExpr>(node); IsA(node, JoinExpr)) {
      add(join->larg, query);
      const int right = as<RangeTblRef>(join->rarg)->rtindex;
      const auto* entry = as<RangeTblEntry>(list_nth(query->rtable, right - 1));
      if (!entry->lateral) return;
      padded.push_back(right);
      // The planner may make this an inner join, whose conditions then meet a left join within its input.
      if (!nodesIn(entry->subquery, T_JoinExpr).empty()) addCondition(join->quals);
    }
  }
};

Bitmapset* entriesIn(const void* node, int level = 0) {
  return call(pull_varnos_of_level, nullptr, as<Node>(node), level);
}

// An entry reads only earlier ones.
Bitmapset* entriesBehind(int lateral, const Query* query) {
  Bitmapset* behind = nullptr;
  for (int number = lateral; number > 0; --number) {
    const auto* entry = as<RangeTblEntry>(list_nth(query->rtable, number - 1));
    if (!entry->lateral || (number != lateral && !call(bms_is_member, number, behind))) continue;
    for (Bitmapset* read :
         {entriesIn(entry->subquery, 1), entriesIn(entry->functions), entriesIn(entry->tablefunc)})
      behind = call(bms_add_members, behind, read);
  }
  return behind;
}

// It follows equalities from the entries behind the input, as the planner would, until they read that input.
void keepAbove(int lateral, std::vector<Node**>& equalities, const Query* query) {
  const Bitmapset* behind = entriesBehind(lateral, query);
  List* equated = NIL;
  const auto is_reached = [&](Node* side) {
    const Bitmapset* read = entriesIn(side);
    return call(list_member, equated, side) ||
           (!call(bms_is_member, lateral, read) && call(bms_overlap, read, behind));
  };
  std::vector<Node**> waiting = equalities;
  const auto follow = [&](Node** equality) {
    Node* sides[] = {call(get_leftop, *equality), call(get_rightop, *equality)};
    if (std::ranges::none_of(sides, is_reached)) return false;
    if (!call(bms_is_member, lateral, entriesIn(*equality))) {
      for (Node* side : sides) append(equated, side);
      return true;
    }
    auto* test = KEPT_NODE(BooleanTest);
    test->arg = as<Expr>(*equality);
    test->booltesttype = IS_TRUE;
    test->location = -1;
    *equality = as<Node>(test);
    std::erase(equalities, equality);
    return true;
  };
  while (std::erase_if(waiting, follow) > 0) continue;
}

}  // namespace

void keepEqualitiesAboveLateralJoins(Query* query) {
  if (PG_VERSION_NUM >= 160000) return;
  JoinTree tree;
  tree.add(as<Node>(query->jointree), query);
  for (const int lateral : tree.padded) keepAbove(lateral, tree.equalities, query);
}

}  // namespace kept::pg
