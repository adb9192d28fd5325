#include "store/locator.hpp"

#include "catalog/columns.hpp"
#include "catalog/key_index.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/names.hpp"
#include "query/analysis.hpp"
#include "query/make.hpp"
#include "row/row_format.hpp"
#include "store/indexes.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_index.h"
#include "parser/parse_collate.h"
}

namespace kept::store {
namespace {

constexpr const char* kLabel = "kept_rows";
constexpr std::size_t kMostHashedColumns = 32;

// From the catalog's row, as the relation's cache would evaluate the expressions.
std::optional<Locator> describe(Oid oid) {
  const pg::OpenRelation index(oid, AccessShareLock);
  const pg::CachedRow row(INDEXRELID, oid);
  const FormData_pg_index* form = index->rd_index;
  if (!form->indisvalid || index->rd_rel->relam != BTREE_AM_OID || row.attribute(Anum_pg_index_indpred))
    return std::nullopt;
  Locator locator{oid};
  if (const auto stored = row.attribute(Anum_pg_index_indexprs)) {
    const auto* expressions = pg::as<List>(pg::call(stringToNode, catalog::textOf(stored).c_str()));
    const auto* call = pg::as<FuncExpr>(linitial(expressions));
    if (form->indnkeyatts != 1 || !IsA(call, FuncExpr) || call->funcid != pg::extensionFunction("row_hash"))
      return std::nullopt;
    locator.hashed = true;
    for (const Var* argument : pg::each<Var>(call->args)) {
      if (!IsA(argument, Var) || argument->varattno <= 0) return std::nullopt;
      locator.columns.push_back(argument->varattno - 1);
    }
    return locator;
  }
  return Locator{oid, columnsOfIndex(oid)};
}

std::optional<Locator> keyLocator(Oid view, const catalog::Declaration& declaration) {
  for (const catalog::DeclaredKey& key : declaration.keys) {
    for (const catalog::KeyIndex& index : catalog::indexesOf(view, key)) return describe(index.oid);
  }
  return std::nullopt;
}

// A column of that name, or an expression under it.
IndexElem* indexElement(const std::string& name, Node* expression = nullptr) {
  auto* element = KEPT_NODE(IndexElem);
  (expression != nullptr ? element->indexcolname : element->name) = pg::copyText(name);
  element->expr = expression;
  return element;
}

bool hasOwnName(Oid index) {
  const std::string name = pg::relationName(index);
  return name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with('_' + std::string(kLabel));
}

// The name marks an index as ours, and comes back with it from a dump.
std::optional<Locator> ownLocator(Oid view) {
  const pg::OpenRelation relation(view, AccessShareLock);
  for (const Oid index : pg::each<Oid>(pg::call(RelationGetIndexList, relation.get()))) {
    const auto locator = describe(index);
    if (locator && (locator->hashed || hasOwnName(index))) return locator;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Locator> findLocator(Oid view, const catalog::Declaration& declaration) {
  const auto locator = keyLocator(view, declaration);
  return locator ? locator : ownLocator(view);
}

std::vector<std::size_t> columnsOfIndex(Oid index) {
  const pg::CachedRow row(INDEXRELID, index);
  const auto* form = row.form<FormData_pg_index>();
  std::vector<std::size_t> columns;
  for (int i = 0; i < form->indnkeyatts; ++i) columns.push_back(form->indkey.values[i] - 1);
  return columns;
}

bool hasAtMostOneRow(Oid view) {
  const query::Analysis analysis = query::analyzeView(view);
  return analysis.keys.empty() ? pg::OpenRelation(view, AccessShareLock)->rd_att->natts == 0
                               : analysis.keys.front().columns.empty();
}

Locator createLocator(Oid view) {
  const ColumnTypes types = typesOf(pg::OpenRelation(view, AccessShareLock)->rd_att);
  const query::Analysis analysis = query::analyzeView(view);
  const bool keyed = !analysis.keys.empty();
  const auto position = [](int number) -> std::size_t { return number - 1; };
  Locator locator{.columns = keyed ? catalog::mapped(analysis.keys.front().columns, position)
                                   : RowFormat(types).allColumns()};
  if (locator.columns.empty()) return locator;
  locator.columns.resize(std::min(locator.columns.size(), kMostHashedColumns));

  const auto fits = [&](std::size_t column) { return fitsInBtree(types[column]); };
  locator.hashed = !keyed || locator.columns.size() > 8 || !std::ranges::all_of(locator.columns, fits);
  return createLocatorLike(view, locator);
}

Locator createLocatorLike(Oid view, Locator locator) {
  const ColumnTypes types = typesOf(pg::OpenRelation(view, AccessShareLock)->rd_att);
  List* elements = NIL;
  List* arguments = NIL;
  for (const std::size_t column : locator.columns) {
    const ColumnType& type = types[column];
    pg::append(elements, indexElement(type.name));
    pg::append(arguments, pg::call(makeVar, 1, static_cast<AttrNumber>(column + 1), type.type, type.modifier,
                                   type.collation, 0));
  }
  if (locator.hashed) {
    Node* hash = query::makeCall(pg::extensionFunction("row_hash"), INT8OID, arguments);
    pg::call(assign_expr_collations, nullptr, hash);  // as the parser does, or no query would match the index
    elements = pg::listOf(indexElement("row_hash", hash));
  }
  locator.index = buildIndex(view, kLabel, "btree", elements);
  return locator;
}

void dropLocator(Oid view, const Locator& own) {
  pg::call(LockRelationOid, view, AccessExclusiveLock);  // before the index, as its readers do
  const ObjectAddress index{RelationRelationId, own.index, 0};
  pg::call(performDeletion, &index, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
  pg::call(CommandCounterIncrement);
}

void dropNeedlessLocator(Oid view, const catalog::Declaration* declaration) {
  if (declaration != nullptr && !keyLocator(view, *declaration)) return;
  if (const auto own = ownLocator(view)) dropLocator(view, *own);
}

}  // namespace kept::store
