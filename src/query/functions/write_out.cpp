#include "query/functions/write_out.hpp"

#include <map>

#include "pg/compat/functions.hpp"
#include "pg/handles.hpp"
#include "pg/values/builtins.hpp"
#include "query/expand.hpp"
#include "query/functions/body.hpp"
#include "query/functions/select_list.hpp"
#include "query/functions/substitution.hpp"
#include "query/functions/surroundings.hpp"
#include "query/make.hpp"
#include "query/time/clock.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_language.h"
}

namespace kept::query {
namespace {

// Each call repeats its body and each use an argument, so nested calls can grow without bound.
constexpr std::size_t kMostNodes = 100'000;
constexpr std::size_t kMostNodesInPlainValue = 1'000;

// Of a function in SQL, or of an operator that has one, with its arguments in their order. Else null.
FuncExpr* asSqlCall(const Node* node) {
  const auto* op = pg::as<OpExpr>(node);
  if (!IsA(node, FuncExpr) && !IsA(node, OpExpr)) return nullptr;
  const Oid function = IsA(node, FuncExpr) ? pg::as<FuncExpr>(node)->funcid : pg::call(get_opcode, op->opno);
  if (pg::isBuiltIn(function)) return nullptr;
  const pg::CachedRow row(PROCOID, function);
  if (row.form<FormData_pg_proc>()->prolang != SQLlanguageId) return nullptr;
  auto* call = KEPT_NODE(FuncExpr);
  if (IsA(node, FuncExpr)) {
    *call = *pg::as<FuncExpr>(node);
  } else {
    call = pg::call(makeFuncExpr, function, op->opresulttype, op->args, op->opcollid, op->inputcollid,
                    COERCE_EXPLICIT_CALL);
    call->funcretset = op->opretset;
  }
  call->args = pg::call(expand_function_arguments, call->args, false, call->funcresulttype, row.tuple());
  return call;
}

// Such a value exists only in the CASE, the cast or the ANY that it belongs to.
bool hasPlaceholder(const List* arguments) {
  bool found = false;
  pg::walk(arguments, [&](Node* node, int /*depth*/) {
    found = found || IsA(node, CaseTestExpr) ||
            (IsA(node, Param) && pg::as<Param>(node)->paramkind == PARAM_SUBLINK);
    const Node* operand = IsA(node, CaseExpr)          ? pg::as<Node>(pg::as<CaseExpr>(node)->arg)
                          : IsA(node, ArrayCoerceExpr) ? pg::as<Node>(pg::as<ArrayCoerceExpr>(node)->arg)
                                                       : nullptr;
    if (operand != nullptr) found = found || hasPlaceholder(pg::listOf(operand));
    return operand == nullptr && !IsA(node, SubLink);
  });
  return found;
}

List* groupedExpressionsOf(const Query* original) {
  Query* query = pg::copy(original);
  pg::call(pg::expandGroupReferences, query);
  return pg::call(get_sortgrouplist_exprs, query->groupClause, query->targetList);
}

// A volatile argument has one value for all its uses.
bool hasVolatileCall(const List* arguments) {
  return pg::contains(arguments, [](Node* node, int /*depth*/) {
    return IsA(node, FuncExpr) && !isOneQuery(pg::as<FuncExpr>(node)->funcid) &&
           pg::call(func_volatile, pg::as<FuncExpr>(node)->funcid) == PROVOLATILE_VOLATILE;
  });
}

// In a grouping set's key, an argument's value would be taken for any other that is equal to it, or for none.
bool groupsByArgument(const Query* body) {
  return std::ranges::any_of(pg::nodesIn<Query>(body, T_Query), [](const Query* query) {
    return query->groupingSets != NIL && !pg::nodesIn(groupedExpressionsOf(query), T_Param).empty();
  });
}

struct Callee {
  Body body{};           // with no query if the call must stay
  bool must_go = false;  // it reads a table or the time, or cannot be called
  std::set<std::pair<Oid, Oid>> calls{};
};

class BodyWriter final : CallWriter {
 public:
  explicit BodyWriter(WrittenOut& result) : result_(result), calls_(&result.calls) {}

  Query* level(const Query* original) {
    pg::checkStackDepth();
    pg::checkForInterrupts();
    if (!hasSqlCall(original)) return pg::copy(original);
    Query* query = pg::copy(original);
    // Under grouping sets, a body that looks like a grouped expression would be taken for it.
    const pg::Scoped plain(leaves_plain_values_, query->groupingSets != NIL);
    std::set<const Node*> staying = callsWithFixedArguments(query);
    for (const auto* entry : pg::each<RangeTblEntry>(query->rtable)) {
      for (const auto* item : pg::each<RangeTblFunction>(entry->functions)) staying.insert(item->funcexpr);
    }
    query = pg::as<Query>(children(pg::as<Node>(query), staying));
    for (auto* entry : pg::each<RangeTblEntry>(query->rtable)) functionInFrom(entry);
    query->hasSubLinks =
        pg::contains(query, [](Node* node, int depth) { return depth == 0 && IsA(node, SubLink); });
    splitForCalls(query, *this);
    return query;
  }

 private:
  Node* children(const Node* parent, const std::set<const Node*>& staying) {
    return pg::rewrite(parent, [&](Node* node, int /*depth*/) -> Node* {
      if (node == parent) return nullptr;
      if (IsA(node, Query)) return pg::as<Node>(level(pg::as<Query>(node)));
      if (asSqlCall(node) == nullptr) return nullptr;
      Node* with_arguments = children(node, staying);
      const FuncExpr* call = asSqlCall(with_arguments);
      const Callee& callee = calleeOf(call);
      const bool goes = !staying.contains(node) && !call->funcretset && mayGo(call, callee) &&
                        (callee.must_go || isWorthWritingOut(call, callee));
      return goes ? valueOfCall(call, taken(call, callee)) : with_arguments;
    });
  }

  void functionInFrom(RangeTblEntry* entry) {
    if (list_length(entry->functions) != 1) return;
    const auto* item = pg::as<RangeTblFunction>(linitial(entry->functions));
    const FuncExpr* call = asSqlCall(item->funcexpr);
    if (call == nullptr) return;
    const Callee callee =
        item->funccolnames == NIL
            ? calleeOf(call)
            : analyze(call, pg::call(BuildDescFromLists, item->funccolnames, item->funccoltypes,
                                     item->funccoltypmods, item->funccolcollations));
    if (callee.must_go && mayGo(call, callee)) replaceEntry(entry, call, taken(call, callee));
  }

  bool needsSubquery(const Node* node) override {
    const FuncExpr* call = asSqlCall(node);
    return call != nullptr && calleeOf(call).must_go && mayGo(call, calleeOf(call));
  }

  Node* value(const Node* node) override {
    const FuncExpr* call = asSqlCall(node);
    return valueOfCall(call, taken(call, calleeOf(call)));
  }

  Query* values(const Node* node) override {
    const FuncExpr* call = asSqlCall(node);
    return valuesOfCall(call, taken(call, calleeOf(call)));
  }

  [[nodiscard]] static std::size_t sizeOf(const FuncExpr* call, const Callee& callee) {
    const std::size_t uses = pg::nodesIn(callee.body.query, T_Param).size() + (callee.body.strict ? 1 : 0);
    return pg::nodesIn(callee.body.query).size() + uses * pg::nodesIn(call->args).size();
  }

  [[nodiscard]] bool mayGo(const FuncExpr* call, const Callee& callee) const {
    return callee.body.query != nullptr && !hasPlaceholder(call->args) && !hasVolatileCall(call->args) &&
           written_nodes_ + sizeOf(call, callee) <= kMostNodes;
  }

  // A condition may hide a join's equality, and PostgreSQL searches by no function that is marked VOLATILE.
  // Any other call is better left for an index of the user's to match.
  [[nodiscard]] bool isWorthWritingOut(const FuncExpr* call, const Callee& callee) const {
    const bool helps = call->funcresulttype == BOOLOID || !calling_.empty() ||
                       pg::call(func_volatile, call->funcid) != PROVOLATILE_IMMUTABLE;
    return helps && !leaves_plain_values_ && isOneExpression(callee.body) &&
           sizeOf(call, callee) <= kMostNodesInPlainValue;
  }

  const Body& taken(const FuncExpr* call, const Callee& callee) {
    if (callee.must_go) written_nodes_ += sizeOf(call, callee);
    result_.named.functions.insert(call->funcid);
    calls_->emplace(call->funcid, InvalidOid);
    calls_->insert(callee.calls.begin(), callee.calls.end());
    return callee.body;
  }

  const Callee& calleeOf(const FuncExpr* call) {
    if (const auto first = std::ranges::find(calling_, call->funcid); first != calling_.end()) {
      recursive_.insert(first, calling_.end());
      return staying_;
    }
    std::vector<Oid> key = surroundings_;
    key.insert(key.end(), {InvalidOid, call->funcid, call->funcresulttype, call->inputcollid});
    for (const Node* argument : pg::each<Node>(call->args)) key.push_back(typeOf(argument));
    if (!callees_.contains(key)) callees_[key] = analyze(call, nullptr);
    return callees_.at(key);
  }

  Callee analyze(const FuncExpr* call, TupleDesc fields) {
    if (std::ranges::count(calling_, call->funcid) > 0) return calleeOf(call);
    Callee callee;
    const auto error = pg::attempt([&] {
      if (!isOneQuery(call->funcid)) return;
      asCalled(call->funcid, [&] { callee = analyzeAsCalled(call, fields); });
      if (callee.body.query == nullptr) return;
      if (recursive_.contains(call->funcid) || groupsByArgument(callee.body.query) ||
          !meansTheSameInCaller(callee.body.query, call->funcid))
        callee = {};
    });
    if (!error) {
      if (callee.body.query != nullptr) giveRights(call->funcid, callee);
      return callee;
    }
    const auto vouches = [](Oid function) {
      return pg::call(func_volatile, function) == PROVOLATILE_IMMUTABLE;
    };
    if (!result_.failure && !vouches(call->funcid) && std::ranges::none_of(calling_, vouches)) {
      result_.failure = {
          error->code(), error->what(),
          "It stands in function " + std::string(pg::call(format_procedure, call->funcid)) + '.',
          error->report().hint};
    }
    return {};
  }

  Callee analyzeAsCalled(const FuncExpr* call, TupleDesc fields) {
    Callee callee{analyzeBody(call, fields)};
    if (callee.body.query == nullptr) return callee;
    const std::size_t known = result_.named.functions.size();
    for (const RangeTblEntry* source : sourcesIn(callee.body.query))
      result_.named.relations.insert(source->relid);

    const pg::CachedRow row(PROCOID, call->funcid);
    const pg::Scoped inside(calling_, calling_);
    const pg::Scoped changed(surroundings_, surroundings_);
    const pg::Scoped own_calls(calls_, &callee.calls);
    calling_.push_back(call->funcid);
    if (row.form<FormData_pg_proc>()->prosecdef || row.attribute(Anum_pg_proc_proconfig))
      surroundings_.push_back(call->funcid);

    callee.body.query = level(expandViews(callee.body.query));
    if (callee.body.needs_path) result_.found_by_extension.insert(call->funcid);

    const auto needs_path = [&](const auto& inner) {
      return result_.found_by_extension.contains(inner.first);
    };
    const bool reads_tables = !sourcesIn(callee.body.query).empty();
    if (reads_tables || result_.named.functions.size() > known) result_.named.functions.insert(call->funcid);
    callee.must_go =
        reads_tables || callee.body.needs_path || std::ranges::any_of(callee.calls, needs_path) ||
        pg::contains(callee.body.query, [](Node* node, int /*depth*/) { return isClockCall(node); });
    return callee;
  }

  static void giveRights(Oid function, Callee& callee) {
    const pg::CachedRow row(PROCOID, function);
    if (!row.form<FormData_pg_proc>()->prosecdef) return;
    const Oid owner = row.form<FormData_pg_proc>()->proowner;
    for (auto* query : pg::nodesIn<Query>(callee.body.query, T_Query)) pg::readAs(query, owner);
    for (const auto& [called, role] : std::exchange(callee.calls, {}))
      callee.calls.emplace(called, OidIsValid(role) ? role : owner);
    callee.body.hides_rows =
        !pg::call(has_privs_of_role, GetUserId(), owner) && !sourcesIn(callee.body.query).empty();
  }

  WrittenOut& result_;
  std::set<std::pair<Oid, Oid>>* calls_;  // of the body that is being read
  std::vector<Oid> calling_;              // the functions whose bodies those are, outermost first
  std::vector<Oid> surroundings_;         // those of them that change the role or a setting
  std::set<Oid> recursive_;
  std::map<std::vector<Oid>, Callee> callees_;
  const Callee staying_;
  std::size_t written_nodes_ = 0;
  bool leaves_plain_values_ = false;
};

}  // namespace

bool hasSqlCall(const void* tree) {
  return pg::contains(tree, [](Node* node, int /*depth*/) { return asSqlCall(node) != nullptr; });
}

WrittenOut writeOut(const Query* analyzed, Oid owner) {
  WrittenOut result{expandViews(analyzed)};
  if (!hasSqlCall(result.query)) return result;
  const pg::AsRole with_safe_path(OidIsValid(owner) ? owner : GetUserId());
  result.query = BodyWriter(result).level(result.query);
  return result;
}

}  // namespace kept::query
