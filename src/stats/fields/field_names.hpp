// A label holds each field's expression as text. This keeps the functions, operators, types, enum values
// and collations that the text names the same objects through a rename.
#pragma once

#include <map>
#include <vector>

#include "catalog/declaration/declaration.hpp"

namespace kept::stats {

// Made before the rename. A field that does not resolve then is left as it is.
class FieldNames {
 public:
  FieldNames();
  void followRename() const;

 private:
  struct Parsed {
    catalog::Field stored;
    Node* expression;        // with the field's collation as a COLLATE around it
    catalog::Field printed;  // before the rename
  };
  static bool rename(Oid view, const std::vector<Parsed>& parsed, catalog::Fields& fields);

  std::map<Oid, std::vector<Parsed>> by_view_;
};

// The views with a field that may name an object of this schema.
std::vector<Oid> viewsWithFieldsNaming(const std::string& schema);

}  // namespace kept::stats
