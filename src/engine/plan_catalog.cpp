#include "engine/plan_catalog.hpp"

#include <algorithm>
#include <ranges>

#include "algebra/plan.hpp"
#include "engine/sources.hpp"
#include "pg/names.hpp"
#include "pg/scoped.hpp"
#include "query/keys/subplan_keys.hpp"
#include "query/make.hpp"
#include "row/packer.hpp"
#include "row/row_format.hpp"
#include "store/indexes.hpp"
#include "store/state/group_keys.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "commands/defrem.h"
}

namespace kept::engine {
namespace {

using algebra::Lookup;
using algebra::Search;

// The expression as an index on this table, the scanned one or a leaf of it, would hold it.
Node* overTable(algebra::Expr value, const algebra::Plan& leaf, Oid table, query::Expressions& expressions) {
  const algebra::Scan& scan = *leaf.as<algebra::Scan>();
  return query::withoutRelabels(query::replaceColumns(value.handle, [&](algebra::ColumnId column) {
    auto* var = pg::as<Var>(expressions.reference(column).handle);
    const auto attribute =
        static_cast<AttrNumber>(scan.attributes[algebra::positionOf(leaf.columns, column)]);
    var->varnosyn = var->varno = 1;
    var->varattnosyn = var->varattno =
        pg::call(get_attnum, table, pg::call(get_attname, scan.relation, attribute, false));
    return pg::as<Node>(var);
  }));
}

class IndexMatch {
 public:
  // Its expressions come from the catalog's row, as the relation's cache would evaluate them.
  IndexMatch(Oid oid, const Lookup& lookup, query::Expressions& expressions)
      : index_(oid, AccessShareLock), lookup_(lookup), expressions_(expressions) {
    const pg::CachedRow row(INDEXRELID, oid);
    partial_ = row.attribute(Anum_pg_index_indpred).has_value();
    if (const auto stored = row.attribute(Anum_pg_index_indexprs))
      computed_ = pg::as<List>(pg::guard([&] { return stringToNode(TextDatumGetCString(*stored)); }));
  }

  bool serves() {
    const Oid method = index_->rd_rel->relam;
    const int width = index_->rd_index->indnkeyatts;
    if (partial_ || method == BRIN_AM_OID || (method != BTREE_AM_OID && !lookup_.order.empty())) return false;
    int column = 0;
    while (column < width && hasAny(lookup_.equal, column)) ++column;
    if (column == width &&
        (std::ranges::all_of(lookup_.equal, &Search::strict) ? index_->rd_index->indisunique : hasNoTies()))
      return true;
    const auto is_matched = [&](const Search& search) {
      return std::ranges::any_of(std::views::iota(0, column),
                                 [&](int earlier) { return has(search, earlier); });
    };
    if (!std::ranges::all_of(lookup_.equal, is_matched)) return false;
    if (!lookup_.order.empty()) return hasOrderFrom(column);
    return !lookup_.needs_range || (column < width && hasAny(lookup_.range, column));
  }

 private:
  // In a unique index, nulls still tie.
  bool hasNoTies() {
    const FormData_pg_index* form = index_->rd_index;
    const pg::OpenRelation table(form->indrelid, AccessShareLock);
    const auto is_not_null = [&](AttrNumber number) {
      return number > 0 && TupleDescAttr(table->rd_att, number - 1)->attnotnull;
    };
    return form->indisunique &&
           (form->indnullsnotdistinct ||
            std::all_of(form->indkey.values, form->indkey.values + form->indnkeyatts, is_not_null));
  }

  bool holds(algebra::Expr value, Oid op, int column) {
    const Node* wanted = overTable(value, *lookup_.leaf, index_->rd_index->indrelid, expressions_);
    const AttrNumber* attributes = index_->rd_index->indkey.values;
    const bool same =
        attributes[column] != 0
            ? IsA(wanted, Var) && pg::as<Var>(wanted)->varattno == attributes[column]
            : pg::call(equal, wanted,
                       query::withoutRelabels(list_nth(
                           computed_, static_cast<int>(std::count(attributes, attributes + column, 0)))));
    return same && pg::call(op_in_opfamily, op, index_->rd_opfamily[column]);
  }

  bool has(const Search& search, int column) {
    const Oid collation = index_->rd_indcollation[column];
    return holds(search.operand, search.op, column) &&
           (!OidIsValid(collation) || collation == search.collation);
  }

  bool hasAny(const algebra::Searches& searches, int column) {
    return std::ranges::any_of(searches, [&](const Search& search) { return has(search, column); });
  }

  // Read in either direction.
  bool hasOrderFrom(int column) {
    std::optional<bool> backward;
    for (const auto& [value, key] : lookup_.order) {
      if (column == index_->rd_index->indnkeyatts) return hasNoTies();
      if (!holds(value, key.order, column) ||
          index_->rd_indcollation[column] != expressions_.typeOf(key.column).collation)
        return false;
      const int options = index_->rd_indoption[column++];
      const bool descends = key.order != expressions_.groupingKey(key.column).order;
      const bool reversed = descends != ((options & INDOPTION_DESC) != 0);
      if (reversed != backward.value_or(reversed) ||
          reversed != (key.nulls_first != ((options & INDOPTION_NULLS_FIRST) != 0)))
        return false;
      backward = reversed;
    }
    return true;
  }

  pg::OpenRelation index_;
  const Lookup& lookup_;
  query::Expressions& expressions_;
  bool partial_ = false;
  const List* computed_ = NIL;
};

std::string userIndexOn(Oid table, const Lookup& lookup, query::Expressions& expressions) {
  for (const Oid index : pg::validIndexesOf(pg::OpenRelation(table, AccessShareLock).get())) {
    if (IndexMatch(index, lookup, expressions).serves()) return "index " + pg::quotedRelationName(index);
  }
  return "";
}

std::string userIndexFor(const Lookup& lookup, query::Expressions& expressions) {
  const algebra::Scan& scan = *lookup.leaf->as<algebra::Scan>();
  const bool partitioned = pg::call(get_rel_relkind, scan.relation) == RELKIND_PARTITIONED_TABLE;
  std::string name = partitioned ? userIndexOn(scan.relation, lookup, expressions) : "";
  if (!name.empty()) return name;
  const std::vector<Oid> leaves = leavesOf(scan.relation, scan.with_children);
  for (const Oid leaf : leaves) {
    name = userIndexOn(leaf, lookup, expressions);
    if (name.empty()) break;
  }
  return leaves.size() > 1 && !name.empty() ? "each table's own index" : name;
}

// With their keys' directions, and only the first of the range's.
std::vector<std::pair<Node*, const char*>> indexColumnsFor(const Lookup& lookup,
                                                           query::Expressions& expressions) {
  std::vector<std::pair<Node*, const char*>> columns;
  const auto add = [&](algebra::Expr value, const char* direction) {
    columns.emplace_back(
        overTable(value, *lookup.leaf, lookup.leaf->as<algebra::Scan>()->relation, expressions), direction);
  };
  for (const Search& search : lookup.equal) add(search.operand, "");
  if (lookup.needs_range && !lookup.range.empty()) add(lookup.range.front().operand, "");
  for (const auto& [value, key] : lookup.order) {
    const bool descends = key.order != expressions.groupingKey(key.column).order;
    add(value, descends ? (key.nulls_first ? " DESC" : " DESC NULLS LAST")
                        : (key.nulls_first ? " NULLS FIRST" : ""));
  }
  return columns;
}

// Empty unless a btree on plain columns would serve.
std::string adviceFor(const Lookup& lookup, query::Expressions& expressions) {
  const Oid table = lookup.leaf->as<algebra::Scan>()->relation;
  const auto fits_btree = [](const Search& search) {
    const TypeCacheEntry* type =
        pg::call(lookup_type_cache, query::typeOf(search.operand.handle), TYPECACHE_BTREE_OPFAMILY);
    return pg::call(op_in_opfamily, search.op, type->btree_opf);
  };
  if (!std::ranges::all_of(lookup.equal, fits_btree) ||
      (lookup.needs_range && (lookup.range.empty() || !fits_btree(lookup.range.front()))))
    return "";
  std::vector<std::string> names;
  for (const auto& [value, direction] : indexColumnsFor(lookup, expressions)) {
    if (!IsA(value, Var)) return "";
    names.push_back(pg::quoteIdentifier(pg::call(get_attname, table, pg::as<Var>(value)->varattno, false)) +
                    direction);
  }
  return "CREATE INDEX ON " + pg::qualifiedRelationName(table) + " (" + pg::join(names) + ");";
}

}  // namespace

algebra::PlanPtr PlanCatalog::prepareForMaintenance(const algebra::PlanPtr& plan) {
  query::SubplanKeys keys(expressions_);
  const pg::Scoped in_use(keys_, &keys);
  return algebra::prepareForMaintenance(plan, expressions_, *this);
}

bool PlanCatalog::isUnique(const algebra::PlanPtr& plan, const algebra::Columns& columns) {
  return keys_->within(plan, columns).has_value();
}

algebra::Columns PlanCatalog::keyOf(const algebra::PlanPtr& plan) {
  return keys_->within(plan, plan->columns).value_or(algebra::Columns());
}

// The key of a table with inheritance children holds in that table alone.
algebra::PrimaryKey PlanCatalog::primaryKeyOf(const algebra::Scan& scan) {
  const pg::OpenRelation table(scan.relation, AccessShareLock);
  if (table->rd_rel->relkind == RELKIND_RELATION && leavesOf(scan.relation, scan.with_children).size() > 1)
    return {};
  algebra::PrimaryKey key;
  for (const Oid index : pg::validIndexesOf(table.get())) {
    const pg::OpenRelation opened(index, AccessShareLock);
    if (!opened->rd_index->indisprimary || !opened->rd_index->indimmediate ||
        opened->rd_rel->relam != BTREE_AM_OID)
      continue;
    key.constraint = pg::call(get_index_constraint, index);
    for (int i = 0; i < opened->rd_index->indnkeyatts; ++i) {
      const int number = key.attributes.emplace_back(opened->rd_index->indkey.values[i]);
      key.columns.push_back(expressions_.addColumn(typesOf(table->rd_att).at(number - 1)));
    }
  }
  return key;
}

bool PlanCatalog::isExact(const algebra::Key& key) {
  return store::isExact(key, expressions_.typeOf(key.column));
}

std::string PlanCatalog::indexFor(const Lookup& lookup, std::vector<std::size_t>& state_columns) {
  const auto* scan = lookup.leaf->as<algebra::Scan>();
  if (scan == nullptr) return servedByState(lookup, state_columns) ? "its state" : "";

  std::uint64_t hash = scan->relation;
  for (const auto& [value, direction] : indexColumnsFor(lookup, expressions_))
    hash = combineHashes(hash, hashOf(std::string(pg::call(nodeToString, value)) + direction));
  std::string name = userIndexFor(lookup, expressions_);
  if (!name.empty() && !has_.contains(hash)) return name;
  if (name.empty()) advice.insert(adviceFor(lookup, expressions_));
  advice.erase("");
  // Only what can be indexed here may stay so.
  const auto all = algebra::concat(lookup.equal, lookup.range);
  if (!lookup.order.empty() || all.empty() || std::ranges::any_of(all, &Search::indexable))
    own_indexes.insert(hash);
  return "";
}

// A hash index takes long to add one of many equal values, so it serves only for a group's one key.
bool PlanCatalog::servedByState(const Lookup& lookup, std::vector<std::size_t>& columns) {
  if (lookup.needs_range || lookup.equal.size() > 8) return false;
  const algebra::Plan& state = *lookup.leaf;
  std::vector<std::size_t> positions;
  for (const Search& search : lookup.equal) {
    const auto column = expressions_.asColumn({query::withoutRelabels(search.operand.handle)});
    if (!column || !OidIsValid(search.op)) return false;
    const ColumnType& type = expressions_.typeOf(*column);
    const bool is_key = state.as<algebra::Aggregate>() && lookup.equal.size() == 1 && search.strict &&
                        search.indexable &&
                        algebra::columnsOf(algebra::groupKeys(state)) == algebra::Columns{*column};
    const bool indexable = store::fitsInBtree(type) ||
                           (is_key && OidIsValid(pg::call(GetDefaultOpClass, type.type, HASH_AM_OID)));
    if (!indexable || holdsRows(type.type) || type.collation != search.collation) return false;
    positions.push_back(algebra::positionOf(state.columns, *column));
  }
  columns = positions;
  return true;
}

}  // namespace kept::engine
