// The constraints of a source that hold of every row that a scan of it can see.
#include "query/keys/tables.hpp"

#include "algebra/build.hpp"
#include "catalog/declaration/declaration.hpp"
#include "catalog/families.hpp"
#include "pg/names.hpp"
#include "query/keys/facts.hpp"
#include "query/keys/types.hpp"

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

// A premise's identity starts with its relation's OID, and this if the scan leaves out children.
constexpr const char* kOnly = " only ";

// The indexes are not locked, so a REINDEX holds no one up. The lock on the table keeps them there.
void forEachUniqueIndex(Relation table, FunctionRef<void(Relation)> visit) {
  for (const Oid oid : pg::each<Oid>(pg::call(RelationGetIndexList, table))) {
    if (!pg::call(get_index_isvalid, oid)) continue;
    Relation index = pg::call(RelationIdGetRelation, oid);
    if (index == nullptr) continue;
    const pg::Finally close([&] { RelationClose(index); });
    const FormData_pg_index* form = index->rd_index;
    if (form->indisunique && form->indimmediate && index->rd_rel->relam == BTREE_AM_OID) visit(index);
  }
}

algebra::Scan scanBehind(const std::string& premise) {
  return {atooid(premise.c_str()), premise.find(kOnly) == std::string::npos};
}

bool hasOutdatedCollation(Relation index) {
  for (int i = 0; i < index->rd_index->indnkeyatts; ++i) {
    if (collationVersionChanged(TupleDescAttr(index->rd_att, i)->atttypid, index->rd_indcollation[i]))
      return true;
  }
  return false;
}

class Source {
 public:
  Source(const algebra::Plan& scan, Expressions& expressions)
      : scan_(*scan.as<algebra::Scan>()),
        columns_(scan.columns),
        expressions_(expressions),
        table_(scan_.relation, AccessShareLock) {}

  // Nothing checks a foreign table's constraints, and an inheritance parent's do not bind its children.
  [[nodiscard]] bool enforcesConstraints() const {
    const char kind = table_->rd_rel->relkind;
    if (kind == RELKIND_FOREIGN_TABLE) return false;
    if (!scan_.with_children) return true;
    if (kind != RELKIND_PARTITIONED_TABLE)
      return pg::call(find_inheritance_children, scan_.relation, NoLock) == NIL;
    const auto is_foreign = [](Oid table) {
      return pg::call(get_rel_relkind, table) == RELKIND_FOREIGN_TABLE;
    };
    return std::ranges::none_of(catalog::familyOf(scan_.relation, NoLock), is_foreign);
  }

  void addNotNull(keys::TableFacts& facts) const {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const int attribute = scan_.attributes[i];
      if (attribute <= 0 || !pg::isValidNotNull(table_->rd_att, attribute)) continue;
      facts.not_null.emplace_back(columns_[i],
                                  keys::Reason{"NOT NULL on column " + nameOf(attribute) + " of " + name(),
                                               identity("not-null", std::to_string(attribute))});
    }
  }

  void addIndexes(keys::TableFacts& facts) const {
    forEachUniqueIndex(table_.get(), [&](Relation index) {
      auto key = keyOf(index);
      if (key)
        facts.keys.insert(index->rd_index->indisprimary ? facts.keys.begin() : facts.keys.end(),
                          *std::move(key));
    });
  }

  void addKeysOfView(keys::TableFacts& facts, const std::vector<ProvedKey>& offered, bool declared) const {
    for (const ProvedKey& proved : offered) {
      keys::TableKey key{.nulls_distinct = false};
      std::vector<std::string> names;
      std::string numbers;
      for (const int attribute : proved.columns) {
        key.parts.push_back(reference(attribute));
        names.push_back(nameOf(attribute));
        numbers += std::to_string(attribute) + ",";
      }
      if (!std::ranges::all_of(key.parts, [](algebra::Expr part) { return static_cast<bool>(part); }))
        continue;
      key.reason = {(declared ? "key (" : "inferred key (") + pg::join(names) + ") of " + name(),
                    identity("key", numbers)};
      facts.keys.push_back(std::move(key));
    }
  }

 private:
  [[nodiscard]] std::string name() const {
    return (table_->rd_rel->relkind == RELKIND_MATVIEW ? "materialized view " : "table ") +
           pg::quoteIdentifier(pg::relationName(scan_.relation));
  }

  [[nodiscard]] std::string nameOf(int attribute) const {
    return pg::quoteIdentifier(NameStr(TupleDescAttr(table_->rd_att, attribute - 1)->attname));
  }

  [[nodiscard]] std::string identity(const char* kind, const std::string& object) const {
    return std::to_string(scan_.relation) + (scan_.with_children ? " " : kOnly) + kind + " " + object;
  }

  // Null if the scan does not read the attribute.
  [[nodiscard]] algebra::Expr reference(int attribute) const {
    const auto found = std::ranges::find(scan_.attributes, attribute);
    if (found == scan_.attributes.end()) return {};
    return expressions_.reference(columns_[found - scan_.attributes.begin()]);
  }

  [[nodiscard]] algebra::Expr overColumns(const void* expression) const {
    bool complete = true;
    Node* result = pg::rewrite(expression, [&](Node* node, int /*depth*/) -> Node* {
      if (!IsA(node, Var)) return nullptr;
      const int attribute = pg::as<Var>(node)->varattno;
      const algebra::Expr column = attribute > 0 ? reference(attribute) : algebra::Expr{};
      complete = complete && column;
      return nodeOf(column);
    });
    return complete ? algebra::Expr{result} : algebra::Expr{};
  }

  [[nodiscard]] std::optional<keys::TableKey> keyOf(Relation index) const {
    const FormData_pg_index* form = index->rd_index;
    keys::TableKey key{.nulls_distinct = !form->indnullsnotdistinct && !form->indisprimary};
    const List* computed = pg::call(RelationGetIndexExpressions, index);
    for (int i = 0, next = 0; i < form->indnkeyatts; ++i) {
      const int attribute = form->indkey.values[i];
      const algebra::Expr part =
          attribute != 0 ? reference(attribute) : overColumns(list_nth(computed, next++));
      if (!part) return std::nullopt;
      // Values that are stored alike are equal to any index, whatever its operators and collation.
      const Comparison comparison = Comparison::of(nodeOf(part));
      const Oid collation = index->rd_indcollation[i];
      if (!comparison.exact() && !comparison.isFamily(index->rd_opfamily[i], collation)) return std::nullopt;
      if (collationVersionChanged(pg::call(exprType, nodeOf(part)), collation)) return std::nullopt;
      key.parts.push_back(part);
    }
    for (const Node* condition : pg::each<Node>(pg::call(RelationGetIndexPredicate, index))) {
      if (!key.predicate.emplace_back(overColumns(condition))) return std::nullopt;
    }
    key.reason = {(form->indisprimary ? "primary key " : "unique index ") +
                      pg::quotedRelationName(index->rd_id) + " of " + name(),
                  identity("index", std::to_string(index->rd_id))};
    return key;
  }

  const algebra::Scan& scan_;
  const algebra::Columns& columns_;
  Expressions& expressions_;
  pg::OpenRelation table_;
};

}  // namespace

bool hasUniqueIndex(Oid relation, const std::vector<int>& attributes, AsOf rows) {
  const pg::OpenRelation table(relation, AccessShareLock);
  bool found = false;
  forEachUniqueIndex(table.get(), [&](Relation index) {
    const FormData_pg_index* form = index->rd_index;
    if (pg::call(RelationGetIndexPredicate, index) != NIL) return;
    if (rows == AsOf::ThisTransaction && form->indcheckxmin &&
        !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data), TransactionXmin))
      return;
    for (int i = 0; i < form->indnkeyatts; ++i) {
      const int attribute = form->indkey.values[i];
      if (std::ranges::count(attributes, attribute) == 0) return;
      const FormData_pg_attribute* column = TupleDescAttr(table->rd_att, attribute - 1);
      if (!column->attnotnull && !form->indnullsnotdistinct) return;
      if (!Comparison(column->atttypid, column->attcollation)
               .isFamily(index->rd_opfamily[i], index->rd_indcollation[i]))
        return;
    }
    found = true;
  });
  return found;
}

bool stillHolds(const std::string& premise) {
  algebra::Scan scan = scanBehind(premise);
  if (pg::call(get_rel_name, scan.relation) == nullptr) return false;
  const pg::OpenRelation table(scan.relation, AccessShareLock);
  Expressions expressions;
  algebra::Columns columns;
  for (int i = 0; i < table->rd_att->natts; ++i) {
    const FormData_pg_attribute* column = TupleDescAttr(table->rd_att, i);
    if (column->attisdropped) continue;
    scan.attributes.push_back(column->attnum);
    columns.push_back(expressions.addColumn({column->atttypid, column->atttypmod, column->attcollation}));
  }
  OfferedKeys offered;
  const keys::TableFacts facts = CatalogFacts(expressions, offered, CatalogFacts::InferredKeys::Use)
                                     .table(*algebra::makePlan(std::move(scan), {}, columns));
  return std::ranges::any_of(facts.keys, [&](const auto& key) { return key.reason.premise == premise; }) ||
         std::ranges::any_of(facts.not_null,
                             [&](const auto& entry) { return entry.second.premise == premise; });
}

std::string obstacleTo(const std::string& premise) {
  const algebra::Scan scan = scanBehind(premise);
  if (pg::call(get_rel_name, scan.relation) == nullptr) return "";
  Expressions expressions;
  if (!Source(*algebra::makePlan(algebra::Scan(scan), {}, {}), expressions).enforcesConstraints())
    return "the table has a child that it does not bind";
  bool outdated = false;
  forEachUniqueIndex(pg::OpenRelation(scan.relation, AccessShareLock).get(), [&](Relation index) {
    if (premise.ends_with(" index " + std::to_string(index->rd_id))) outdated = hasOutdatedCollation(index);
  });
  return outdated ? "its collation has changed version, so REINDEX it and refresh that version" : "";
}

keys::TableFacts CatalogFacts::table(const algebra::Plan& scan) {
  keys::TableFacts facts;
  const Source source(scan, expressions_);
  if (!source.enforcesConstraints()) return facts;
  source.addNotNull(facts);
  const Oid relation = scan.as<algebra::Scan>()->relation;
  const auto declaration = catalog::readDeclaration(relation);
  if (!declaration || !declaration->declared) source.addIndexes(facts);
  if (declaration && (declaration->declared || inferred_ == InferredKeys::Use)) {
    source.addKeysOfView(facts, keysOfferedBy(relation, offered_), declaration->declared);
  }
  return facts;
}

}  // namespace kept::query
