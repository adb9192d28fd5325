// The state of one translation, shared by the files of this folder, one for each part of a SELECT.
#pragma once

#include <map>
#include <string>

#include "algebra/build.hpp"
#include "query/translate/translate.hpp"

struct CommonTableExpr;
struct JoinExpr;
struct SetOperationStmt;
struct SubLink;
struct WindowClause;

namespace kept::query {

using algebra::NoOperator;

// A plan, which of its columns are the query's outputs, and the order that the query asked for or counts on.
struct Rows {
  algebra::PlanPtr plan{};
  algebra::Columns outputs{};
  algebra::Keys order{};
};

// What the Vars of one query level mean.
struct Scope {
  Query* query = nullptr;
  Scope* parent = nullptr;
  std::map<std::pair<int, int>, algebra::Expr> variables{};  // by range table index and attribute
  // Values that an earlier step computed: grouped expressions, aggregates, window functions.
  std::vector<std::pair<const Node*, algebra::Expr>> computed{};
  std::map<std::string, Rows> ctes{};
  // The types of the whole rows and system columns that are read, by the same key as `variables`.
  std::map<std::pair<int, int>, Oid> implicit_columns{};

  Scope& up(unsigned levels) { return levels == 0 ? *this : parent->up(levels - 1); }
};

class Translator : private algebra::Builder {
 public:
  Translator(Expressions& expressions, Purpose purpose)
      : Builder(expressions), expressions_(expressions), purpose_(purpose) {}

  Rows query(const Query* query, Scope* parent);
  Rows opaque(const Query* query, const std::string& reason);

 private:
  using PlanPtr = algebra::PlanPtr;
  using Value = algebra::Expr;
  using Values = algebra::Exprs;

  // A subquery's rows and the conditions under which one of them matches an outer row.
  struct Probe {
    PlanPtr plan;
    Values conditions;
  };

  // translate.cpp
  Rows block(Scope& scope);
  algebra::Columns columnsFor(const std::vector<const Node*>& expressions, Scope& scope, PlanPtr& plan,
                              algebra::Keys* places = nullptr);
  void addLimit(Scope& scope, Rows& rows);
  Rows renamed(const Rows& rows);

  // set_operations.cpp
  Rows setOperation(const Node* tree, Scope& scope);
  algebra::Columns resultColumns(const SetOperationStmt* op, algebra::Keys& keys);
  Rows branch(const Node* tree, const algebra::Columns& columns, Scope& scope);

  // sequence.cpp
  algebra::Key newPlace();
  Rows inTurn(const std::vector<Rows>& branches, const algebra::Columns& columns);
  algebra::Keys presortOf(const algebra::Window& window, const WindowClause* clause, const Rows& rows,
                          const Query* query);

  // from.cpp
  Rows fromClause(Scope& scope);
  Rows fromItem(const Node* item, Scope& scope);
  Rows fromList(const Node* item, Scope& scope);
  Rows joinItem(const JoinExpr* item, Scope& scope);
  PlanPtr outerJoin(algebra::Join::Kind kind, PlanPtr left, PlanPtr right, const Node* condition,
                    Scope& scope);
  Rows entry(int index, Scope& scope);
  Rows table(int index, Scope& scope);
  Rows function(int index, Scope& scope);
  Rows values(int index, Scope& scope);
  Rows cte(const RangeTblEntry* entry, Scope& scope);
  algebra::Columns entryColumns(int index, Scope& scope);
  void addWholeRow(int index, Scope& scope, PlanPtr& plan);

  // recursion.cpp
  Rows recursion(const RangeTblEntry* entry, const CommonTableExpr* definition, Scope& scope);
  Rows derivations(const CommonTableExpr* definition, const Query* alone, Scope& owner);

  // window.cpp
  void addWindows(Scope& scope, Rows& rows);

  // grouping.cpp
  void addGrouping(Scope& scope, Rows& rows);
  Value aggregateCall(const Node* call, Scope& scope, Rows& rows);

  // expression.cpp. Subqueries and uses of the time become operators on `plan`.
  Value expression(const Node* tree, Scope& scope, PlanPtr& plan);
  Value variable(const Var* var, Scope& scope, PlanPtr& plan);

  Node* translateColumn(Node* node, int depth, Scope& scope, PlanPtr& plan);
  Node* translateTree(const Node* tree, Scope& scope, PlanPtr& plan);
  Node* translateNode(Node* node, int depth, Scope& scope, PlanPtr& plan);
  Node* translateChildren(const Node* parent, Scope& scope, PlanPtr& plan);
  PlanPtr where(PlanPtr plan, const Node* condition, Scope& scope);

  // time_values.cpp. Those that take a scope answer null for a node that is not theirs.
  Node* comparisonWithTime(const Node* node, Scope& scope, PlanPtr& plan);
  Node* outerJoinThroughSteps(const Node* conjunct, Scope& scope, PlanPtr& left, PlanPtr& right);
  Node* withStepsAsColumns(const Node* tree, PlanPtr& plan);
  Node* asJoinCondition(const Node* comparison, PlanPtr& plan);
  ColumnId clockedColumn(const Node* value, PlanPtr& plan);

  // subquery.cpp
  Value subquery(const SubLink* link, Scope& scope, PlanPtr& plan);
  bool joinAsCondition(const Node* condition, Scope& scope, PlanPtr& plan);
  std::vector<Probe> probes(const SubLink* link, Scope& scope, PlanPtr& plan);
  Values singleRow(const SubLink* link, Scope& scope, PlanPtr& plan);
  Value arrayOfRows(const SubLink* link, Scope& scope, PlanPtr& plan);
  Value mark(const Probe& probe, PlanPtr& plan);

  Expressions& expressions_;
  Purpose purpose_;
  algebra::ColumnSet places_;  // the sort keys that only say in which sequence PostgreSQL gives the rows
};

std::vector<const Node*> conjunctsOf(const Node* condition);
// The conjuncts that PostgreSQL's planner finds: also under a NOT, and in every branch of an OR.
algebra::Exprs conditionsFor(const Node* written, algebra::Expr translated, const Expressions& expressions);
CommonTableExpr* findCte(const Query* query, const char* name);
bool needsOperators(const Node* expression);
bool movesAtEveryInstant(const Node* tree);  // it reads the time other than in steps
// Whether a query reads no column and no CTE of the queries around it.
bool standsAlone(const Query* query);
// Makes an aggregate that has no ORDER BY of its own follow its input's.
Node* inInputOrder(Node* call, const algebra::Keys& order, Expressions& expressions);

}  // namespace kept::query
