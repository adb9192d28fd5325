#include "query/lower.hpp"

#include "algebra/build.hpp"
#include "pg/compat/lateral_joins.hpp"
#include "pg/names.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

using algebra::Columns;
using algebra::PlanPtr;
using JoinKind = algebra::Join::Kind;

// Stands for a column of an enclosing lateral join, until that join is made.
Node* makePlaceholder(ColumnId column) {
  auto* placeholder = KEPT_NODE(Param);
  placeholder->paramkind = PARAM_MULTIEXPR;
  placeholder->paramid = column;
  return pg::as<Node>(placeholder);
}

// A part of a FROM clause, and the expression that stands for each of its columns.
struct From {
  Node* tree = nullptr;
  boost::container::flat_map<ColumnId, Node*> columns{};

  [[nodiscard]] Node* bind(algebra::Expr expr) const {
    return replaceColumns(expr.handle, [&](ColumnId column) {
      return columns.contains(column) ? columns.at(column) : makePlaceholder(column);
    });
  }

  // A subquery of the query that these are in, reading them where it has placeholders.
  [[nodiscard]] Query* boundIn(const Query* subquery) const {
    return pg::as<Query>(pg::rewrite(subquery, [&](Node* node, int depth) -> Node* {
      const auto* placeholder = pg::as<Param>(node);
      if (!IsA(node, Param) || placeholder->paramkind != PARAM_MULTIEXPR ||
          !columns.contains(placeholder->paramid))
        return nullptr;
      return shifted(columns.at(placeholder->paramid), depth + 1);
    }));
  }
  [[nodiscard]] Node* bind(const algebra::Exprs& conditions) const {
    List* bound = NIL;
    for (const algebra::Expr condition : conditions) pg::append(bound, bind(condition));
    return makeAnd(bound);
  }
  void merge(const From& other) {
    for (const auto& [column, value] : other.columns) columns[column] = value;
  }
};

Node* fromList(List* items, Node* condition) {
  return pg::as<Node>(pg::call(makeFromExpr, items, condition));
}

// With no statistics on a change, the planner overrates what probing with it costs, and hashes whole
// tables instead. A smaller size corrects that, down to where it would begin to loop over a table.
double plannedSize(double rows) { return std::max(std::min(rows, 32.0), rows / 8); }

// A state holds rows packed, and the values of a domain as its base type.
Node* asComputed(Var* stored) {
  const Oid type = stored->vartype;
  if (holdsRows(type)) {
    stored->vartype = BYTEAOID;
    stored->vartypmod = -1;
    return makeCall(pg::extensionFunction("unpack_records"), type,
                    pg::listOf(pg::call(makeNullConst, INTERNALOID, -1, InvalidOid), stored));
  }
  stored->vartype = pg::call(getBaseTypeAndTypmod, type, &stored->vartypmod);
  if (stored->vartype == type) return pg::as<Node>(stored);
  return pg::as<Node>(
      pg::call(makeRelabelType, pg::as<Expr>(stored), type, -1, stored->varcollid, COERCE_IMPLICIT_CAST));
}

class Lowering : algebra::Builder {
 public:
  Lowering(Expressions& expressions, const Bindings& bindings)
      : Builder(expressions), expressions_(expressions), bindings_(bindings), free_(expressions) {}

  Query* query(const PlanPtr& plan) {
    pg::checkStackDepth();
    if (plan->as<algebra::UnionAll>()) return unionAll(*plan);
    if (const auto* op = plan->as<algebra::Aggregate>()) return aggregate(*plan, *op);
    if (const auto* op = plan->as<algebra::Window>()) return window(*plan, *op);
    if (const auto* op = plan->as<algebra::TopK>()) return topK(*plan, *op);
    From rows;
    Query* result = over(plan, rows);
    for (const ColumnId column : plan->columns) addOutput(result, pg::copy(rows.columns.at(column)));
    return result;
  }

 private:
  Query* over(const PlanPtr& input, From& rows) {
    Query* result = makeSelect();
    result->hasSubLinks = true;  // only a hint to look for them
    rows = from(input, result);
    result->jointree->fromlist = pg::listOf(rows.tree);
    pg::keepEqualitiesAboveLateralJoins(result);
    return result;
  }

  From entry(int index, const Columns& columns, const std::vector<int>& attributes = {}) {
    From rows{makeEntryReference(index)};
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const ColumnType& type = expressions_.typeOf(columns[i]);
      const int attribute = attributes.empty() ? static_cast<int>(i) + 1 : attributes[i];
      rows.columns[columns[i]] =
          pg::as<Node>(pg::call(makeVar, index, attribute, type.type, type.modifier, type.collation, 0));
    }
    return rows;
  }

  RangeTblEntry* typedEntry(RTEKind kind, const Columns& columns) {
    auto* entry = KEPT_NODE(RangeTblEntry);
    entry->rtekind = kind;
    for (const ColumnId column : columns) {
      const ColumnType& type = expressions_.typeOf(column);
      pg::appendOid(entry->coltypes, type.type);
      pg::appendInt(entry->coltypmods, type.modifier);
      pg::appendOid(entry->colcollations, type.collation);
    }
    return entry;
  }

  From from(const PlanPtr& plan, Query* into) {
    pg::checkStackDepth();
    if (const auto* op = plan->as<algebra::Scan>())
      return entry(relation(op->relation, op->with_children, into), plan->columns, op->attributes);
    if (const auto* op = plan->as<algebra::Stored>())
      return op->one_row ? constants(plan, into) : stored(*plan, *op, into);
    if (const auto* op = plan->as<algebra::Seek>()) return seek(*plan, *op, into);
    if (const auto* op = plan->as<algebra::Opaque>()) {
      return entry(addSubquery(into, pg::copy(pg::as<Query>(op->query.handle))), plan->columns, op->outputs);
    }
    if (const auto* op = plan->as<algebra::Argument>())
      return op->one_row ? constants(plan, into) : argument(*plan, op->position, into);
    if (const auto* op = plan->as<algebra::Values>()) return values(*plan, *op, into);
    if (const auto* op = plan->as<algebra::Join>()) return join(*plan, *op, into);
    if (plan->as<algebra::Copy>() || plan->as<algebra::OldRowMap>() || plan->as<algebra::Index>() ||
        plan->as<algebra::Indexed>())
      return from(plan->input(), into);
    if (plan->as<algebra::UnionAll>() || algebra::isStateful(*plan))
      return entry(addSubquery(into, query(plan)), plan->columns);
    return rowwise(*plan, from(plan->input(), into), into);
  }

  static int relation(Oid relation, bool with_children, Query* into) {
    auto* entry = KEPT_NODE(RangeTblEntry);
    entry->rtekind = RTE_RELATION;
    entry->relid = relation;
    entry->relkind = pg::call(get_rel_relkind, relation);
    entry->rellockmode = AccessShareLock;
    entry->inh = with_children;
    return addEntry(into, entry, 0);
  }

  From argument(const algebra::Plan& plan, int position, Query* into) {
    RangeTblEntry* change = typedEntry(RTE_NAMEDTUPLESTORE, plan.columns);
    change->enrname = pg::copyText(argumentName(position));
    change->enrtuples = plannedSize(bindings_.argument_rows.at(position));
    return entry(addEntry(into, change, static_cast<int>(plan.columns.size())), plan.columns);
  }

  // A condition on these is tested in a scan, and in order of its cost, rather than after a join.
  From constants(const PlanPtr& plan, Query* into) {
    const auto* state = plan->as<algebra::Stored>();
    Query* row = makeSelect();
    row->hasSubLinks = true;
    for (const ColumnId column : plan->columns) {
      Query* value = makeSelect();
      const From rows = state != nullptr ? stored(*plan, *state, value)
                                         : argument(*plan, plan->as<algebra::Argument>()->position, value);
      value->jointree->fromlist = pg::listOf(rows.tree);
      addOutput(value, rows.columns.at(column));
      addOutput(row, makeSubLink(EXPR_SUBLINK, value));
    }
    return entry(addSubquery(into, row), plan->columns);
  }

  From stored(const algebra::Plan& plan, const algebra::Stored& op, Query* into) {
    From rows = entry(relation(bindings_.states.at(op.state), false, into), plan.columns);
    for (auto& column : rows.columns) column.second = asComputed(pg::as<Var>(column.second));
    return rows;
  }

  // In a select list the function gives its rows one by one, and its equal calls are made only once.
  From seek(const algebra::Plan& plan, const algebra::Seek& op, Query* into) {
    const auto number = [](std::size_t value) { return makeIntegerConstant(static_cast<int>(value)); };
    constexpr double kRowsOfALookup = 5;
    const algebra::Exprs given = algebra::concat(algebra::concat(op.keys, op.lower_bounds), op.upper_bounds);
    List* arguments =
        pg::listOf(pg::call(makeNullConst, INTERNALOID, -1, InvalidOid), makeIntegerConstant(op.state),
                   makeFloatConstant(given.empty() ? bindings_.entries(op.state) : kRowsOfALookup),
                   number(op.lower_bounds.size()), number(op.nonzero));
    for (const algebra::Expr value : given) pg::append(arguments, From().bind(value));
    Node* rows = makeCall(pg::extensionFunction("seek"), INTERNALOID, arguments);
    pg::as<FuncExpr>(rows)->funcretset = true;
    Query* select = makeSelect();
    select->hasTargetSRFs = select->hasSubLinks = true;
    for (std::size_t i = 0; i < plan.columns.size(); ++i) {
      const ColumnType& type = expressions_.typeOf(plan.columns[i]);
      Node* value = makeCall(pg::extensionFunction("found_value"), type.type,
                             pg::listOf(pg::copy(rows), number(op.first_column + i)));
      pg::as<FuncExpr>(value)->funccollid = type.collation;
      addOutput(select, value);
    }
    if (plan.columns.empty()) addOutput(select, rows);
    return entry(addSubquery(into, select), plan.columns);
  }

  From values(const algebra::Plan& plan, const algebra::Values& op, Query* into) {
    RangeTblEntry* list = typedEntry(RTE_VALUES, plan.columns);
    for (const algebra::Exprs& row : op.rows) {
      List* items = NIL;
      for (const algebra::Expr value : row) pg::append(items, pg::copy(nodeOf(value)));
      pg::append(list->values_lists, items);
    }
    if (op.rows.size() == 1 && plan.columns.empty()) return entry(addSubquery(into, makeSelect()), {});
    return entry(addEntry(into, list, static_cast<int>(plan.columns.size())), plan.columns);
  }

  From rowwise(const algebra::Plan& plan, From rows, Query* into) {
    if (const auto* op = plan.as<algebra::Filter>()) {
      rows.tree = fromList(pg::listOf(rows.tree), rows.bind(op->conditions));
    } else if (const auto* clocked = plan.as<algebra::Clocked>()) {
      Node* value = rows.bind(clocked->predicate);
      rows.columns[plan.columns.back()] = value;
    } else if (const auto* unnest = plan.as<algebra::Unnest>()) {
      const Columns added = algebra::addedColumns(plan);
      const From results = entry(function(*unnest, rows, added, into), added);
      rows.tree = fromList(pg::listOf(rows.tree, results.tree), nullptr);
      rows.merge(results);
    } else {
      From projected{rows.tree};
      for (std::size_t i = 0; i < plan.columns.size(); ++i)
        projected.columns[plan.columns[i]] = rows.bind(std::get<algebra::Project>(plan.op).values[i]);
      return projected;
    }
    return rows;
  }

  int function(const algebra::Unnest& op, const From& rows, const Columns& columns, Query* into) {
    Node* call = rows.bind(op.function);
    const int width = static_cast<int>(columns.size());
    if (IsA(call, TableFunc)) {
      RangeTblEntry* table = typedEntry(RTE_TABLEFUNC, columns);
      table->tablefunc = pg::as<TableFunc>(call);
      table->lateral = true;
      return addEntry(into, table, width);
    }
    if (IsA(linitial(pg::as<List>(call)), RangeTblFunction))
      return addFunctions(into, pg::as<List>(call), width, op.ordinality);
    Query* select = makeSelect();
    select->hasTargetSRFs = select->hasSubLinks = true;
    select->targetList = pg::as<List>(shifted(call, op.ordinality ? 2 : 1));
    if (op.ordinality) addOrdinality(select = selectAllFrom(select));
    return addSubquery(into, select);
  }

  // A plan with free columns has them in subqueries, which may read the rows to their left.
  From beside(const From& left, const PlanPtr& plan, Query* into) {
    const int first = list_length(into->rtable);
    From rows = from(plan, into);
    makeLateral(left, plan, first, into);
    return rows;
  }

  void makeLateral(const From& left, const PlanPtr& plan, int first, Query* into) {
    for (int i = first; i < list_length(into->rtable) && !free_.of(plan).empty(); ++i) {
      auto* entry = pg::as<RangeTblEntry>(list_nth(into->rtable, i));
      if (entry->rtekind != RTE_SUBQUERY) continue;
      entry->subquery = left.boundIn(entry->subquery);
      entry->lateral = pg::call(contain_vars_of_level, pg::as<Node>(entry->subquery), 1);
    }
  }

  From join(const algebra::Plan& plan, const algebra::Join& op, Query* into) {
    From rows = from(plan.input(), into);
    if (op.kind == JoinKind::Left) return leftJoin(std::move(rows), plan.inputs[1], op, into);
    if (op.kind == JoinKind::Inner) {
      List* items = pg::listOf(rows.tree);
      for (std::size_t i = 1; i < plan.inputs.size(); ++i) {
        const From next = beside(rows, plan.inputs[i], into);
        pg::append(items, next.tree);
        rows.merge(next);
      }
      rows.tree = fromList(items, rows.bind(op.conditions));
      return rows;
    }
    From both;
    Query* matches = over(plan.inputs[1], both);
    for (const ColumnId column : reads(op.conditions)) {
      if (rows.columns.contains(column)) both.columns[column] = shifted(rows.columns.at(column), 1);
    }
    matches->jointree->quals = both.bind(op.conditions);
    Node* exists =
        makeSubLink(EXISTS_SUBLINK, free_.of(plan.inputs[1]).empty() ? matches : rows.boundIn(matches));
    if (op.kind == JoinKind::Mark) {
      rows.columns[plan.columns.back()] = exists;
    } else {
      rows.tree = fromList(pg::listOf(rows.tree),
                           op.kind == JoinKind::Semi ? exists : nodeOf(scalars.negate({exists})));
    }
    return rows;
  }

  // The right side is a subquery, so that the planner makes its expressions null where it must.
  From leftJoin(From rows, const PlanPtr& right_plan, const algebra::Join& op, Query* into) {
    const From right = entry(addSubquery(into, query(right_plan)), right_plan->columns);
    makeLateral(rows, right_plan, list_length(into->rtable) - 1, into);
    rows.merge(right);
    auto* entry = KEPT_NODE(RangeTblEntry);
    entry->rtekind = RTE_JOIN;
    entry->jointype = JOIN_LEFT;
    auto* tree = KEPT_NODE(JoinExpr);
    tree->jointype = JOIN_LEFT;
    tree->larg = rows.tree;
    tree->rarg = right.tree;
    tree->quals = rows.bind(op.conditions);
    tree->rtindex = addEntry(into, entry, 0);
    for (const auto& column : right.columns)
      pg::call(pg::markNullable, pg::as<Var>(column.second), tree->rtindex);
    rows.tree = pg::as<Node>(tree);
    return rows;
  }

  Query* unionAll(const algebra::Plan& plan) {
    Query* result = makeSelect();
    const RangeTblEntry* types = typedEntry(RTE_VALUES, plan.columns);
    for (const PlanPtr& input : plan.inputs) {
      Node* branch = makeEntryReference(addSubquery(result, query(input)));
      if (result->setOperations != nullptr) {
        auto* both = KEPT_NODE(SetOperationStmt);
        both->op = SETOP_UNION;
        both->all = true;
        both->larg = result->setOperations;
        both->rarg = branch;
        both->colTypes = types->coltypes;
        both->colTypmods = types->coltypmods;
        both->colCollations = types->colcollations;
        branch = pg::as<Node>(both);
      }
      result->setOperations = branch;
    }
    const From first = entry(1, plan.columns);
    for (const ColumnId column : plan.columns) addOutput(result, first.columns.at(column));
    return result;
  }

  // Clauses for keys that are among `columns`, the query's first outputs.
  static List* clauses(const algebra::Keys& keys, const Columns& columns, Query* query) {
    List* list = NIL;
    algebra::ColumnSet seen;
    for (const algebra::Key& key : keys) {
      if (!seen.insert(key.column).second) continue;
      auto* target = pg::as<TargetEntry>(
          list_nth(query->targetList, static_cast<int>(algebra::positionOf(columns, key.column))));
      target->ressortgroupref = target->resno;
      pg::append(list, makeSortClause(key, target->ressortgroupref));
    }
    return list;
  }

  // Selects from a subquery, so that keys are plain columns even where they are constant.
  Query* above(Query* input, const Columns& input_columns, const Columns& outputs, From& rows) {
    Query* result = makeSelect();
    result->hasSubLinks = true;
    rows = entry(addSubquery(result, input), input_columns);
    result->jointree->fromlist = pg::listOf(rows.tree);
    for (const ColumnId column : outputs) addOutput(result, pg::copy(rows.columns.at(column)));
    return result;
  }

  // The planner must find the rows in the window's order, or its own sort would shuffle the ties. It would
  // not if it saw that a key is constant.
  Query* presorted(const PlanPtr& input, const algebra::Window& op) {
    if (op.presort.empty()) return query(input);
    const algebra::Keys order = algebra::concat(algebra::concat(op.partition, op.order), op.presort);
    const PlanPtr fenced = algebra::makePlan(algebra::TopK{}, {input}, input->columns);
    return query(algebra::makePlan(algebra::TopK{{}, order}, {fenced}, input->columns));
  }

  Query* aggregate(const algebra::Plan& plan, const algebra::Aggregate& op) {
    if (op.keys.empty() && op.calls.empty()) {
      return op.scalar ? makeSelect()
                       : query(algebra::makePlan(algebra::TopK{.limit = 1}, {select(plan.input(), {})}, {}));
    }
    From rows;
    Query* result = above(query(plan.input()), plan.input()->columns, algebra::columnsOf(op.keys), rows);
    result->groupClause = clauses(op.keys, plan.columns, result);
    for (const algebra::Expr call : op.calls) addOutput(result, rows.bind(call));
    result->hasAggs = !op.calls.empty();
    return result;
  }

  Query* window(const algebra::Plan& plan, const algebra::Window& op) {
    const Columns& columns = plan.input()->columns;
    From rows;
    Query* result = above(presorted(plan.input(), op), columns, columns, rows);
    result->windowClause = pg::as<List>(rows.bind(op.frame));
    for (auto* clause : pg::each<WindowClause>(result->windowClause)) {
      clause->partitionClause = clauses(op.partition, columns, result);
      clause->orderClause = clauses(op.order, columns, result);
    }
    result->hasWindowFuncs = true;
    for (const algebra::Expr call : op.calls) addOutput(result, rows.bind(call));
    return result;
  }

  Query* topK(const algebra::Plan& plan, const algebra::TopK& op) {
    if (op.partition.empty() && !op.dense) {
      From rows;
      Query* result = above(query(plan.input()), plan.columns, plan.columns, rows);
      result->sortClause = clauses(op.order, plan.columns, result);
      if (op.limit) result->limitCount = nodeOf(scalars.integer(*op.limit));
      if (op.offset > 0 || !op.limit) result->limitOffset = nodeOf(scalars.integer(op.offset));
      result->limitOption = op.with_ties ? LIMIT_OPTION_WITH_TIES : LIMIT_OPTION_COUNT;
      return result;
    }
    const algebra::Window numbering{
        op.partition,
        op.order,
        {},
        expressions_.wholeFrame(),
        {expressions_.rowNumber(false), expressions_.rowNumber(op.with_ties, op.dense)}};
    const Columns numbers = newColumns(numbering.calls);
    const auto beyond = [&](ColumnId number, std::int64_t bound) {
      return scalars.compute(algebra::Arithmetic::Greater, scalars.reference(number), scalars.integer(bound));
    };
    algebra::Exprs conditions{beyond(numbers[0], op.offset)};
    if (op.limit) conditions.push_back(scalars.negate(beyond(numbers[1], op.offset + *op.limit)));
    const PlanPtr numbered =
        algebra::makePlan(numbering, {plan.input()}, algebra::concat(plan.columns, numbers));
    return query(select(algebra::filter(numbered, conditions), plan.columns));
  }

  Expressions& expressions_;
  const Bindings& bindings_;
  algebra::FreeColumns free_;
};

}  // namespace

std::string argumentName(int position) { return "change" + std::to_string(position); }

Query* lower(const PlanPtr& plan, Expressions& expressions, const Bindings& bindings) {
  return Lowering(expressions, bindings).query(plan);
}

}  // namespace kept::query
