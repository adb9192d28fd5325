// The index by which a view's rows are found: that of a declared key, or else one of our own. It need
// not be unique, nor its columns a key, since what it finds is always compared whole.
#pragma once

#include <optional>
#include <vector>

#include "catalog/declaration/declaration.hpp"

namespace kept::store {

struct Locator {
  Oid index = 0;                       // none: the view has at most one row
  std::vector<std::size_t> columns{};  // positions in the view
  bool hashed = false;                 // the index is on kept.row_hash of the columns
};

std::optional<Locator> findLocator(Oid view, const catalog::Declaration& declaration);

// Their positions in the relation, for an index without expressions.
std::vector<std::size_t> columnsOfIndex(Oid index);

// By analysis of its query. It then needs no index.
bool hasAtMostOneRow(Oid view);

// Makes our own index, on a key that analysis infers for the view's query, or else on all columns.
Locator createLocator(Oid view);
Locator createLocatorLike(Oid view, Locator locator);
void dropLocator(Oid view, const Locator& own);  // locks out the view's readers

// Drops our own index where a declared key's makes it needless, or with no declaration in any case.
void dropNeedlessLocator(Oid view, const catalog::Declaration* declaration);

}  // namespace kept::store
