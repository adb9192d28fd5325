// PostgreSQL's answers to what key inference asks of the catalog.
#pragma once

#include <map>

#include "keys/facts.hpp"
#include "query/analysis.hpp"

namespace kept::query {

// The keys that each kept view offers, so that a view that many paths lead to is analyzed once.
using OfferedKeys = std::map<Oid, std::vector<ProvedKey>>;

// The keys that a kept view offers to the queries that read it: if it has a declared schema, those
// of its declared keys that are trusted, and otherwise the ones inferred at present.
const std::vector<ProvedKey>& keysOfferedBy(Oid view, OfferedKeys& offered);

// A transaction that began before an index became unique may still see duplicates.
enum class AsOf { LatestRows, ThisTransaction };

// Whether an index checks, at once and for every row, that these attributes are unique.
bool hasUniqueIndex(Oid relation, const std::vector<int>& attributes, AsOf rows);

class CatalogFacts final : public keys::Facts {
 public:
  // An undeclared view's inferred keys hold of its query, which its stored rows may lag behind.
  enum class InferredKeys { Use, Ignore };

  CatalogFacts(Expressions& expressions, OfferedKeys& offered, InferredKeys inferred)
      : expressions_(expressions), offered_(offered), inferred_(inferred) {}

  keys::TableFacts table(const algebra::Plan& scan) override;
  keys::Shape shape(algebra::Expr expr) override;
  keys::CallFacts call(algebra::Expr call) override;
  bool isVolatile(algebra::Expr expr) override;
  bool isExact(algebra::Expr expr) override;
  bool comparesAlike(ColumnId first, ColumnId second) override;
  bool groupsByAgreement(const algebra::Key& key) override;
  bool differ(algebra::Expr first, algebra::Expr second, ColumnId column) override;
  bool implies(const algebra::Exprs& conditions, algebra::Expr predicate) override;
  std::string describe(algebra::Expr expr) override;

 private:
  Node* folded(algebra::Expr literal);

  Expressions& expressions_;
  OfferedKeys& offered_;
  InferredKeys inferred_;
  std::map<const void*, Node*> folded_;
};

}  // namespace kept::query
