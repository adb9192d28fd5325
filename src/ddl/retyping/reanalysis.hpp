// Reads a view's query anew, as if it had been written for the types that its sources have now.
#pragma once

#include <string>

#include "catalog/columns.hpp"
#include "catalog/declaration/declaration.hpp"

namespace kept::ddl {

// Both run as the view's owner.
class QueryText {
 public:
  // While the sources still have their former types.
  explicit QueryText(Oid view);

  // With the casts to a declared schema. Raises if the query or that schema no longer fits.
  [[nodiscard]] Query* analyze() const;

 private:
  Oid view_;
  ColumnTypes former_outputs_;  // before any cast to a schema
  std::string text_;
  std::string with_bare_literals_;
};

}  // namespace kept::ddl
