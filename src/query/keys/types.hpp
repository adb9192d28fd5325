// When values agree: by their type's default equality, under their collation.
#pragma once

#include <optional>
#include <string>

#include "pg/fwd.hpp"

namespace kept::query {

// How the values of a column or expression are compared.
class Comparison {
 public:
  Comparison(Oid type, Oid collation);
  static Comparison of(const Node* expression);

  // Values that agree are stored alike. So it is by definition for a type with no equality.
  [[nodiscard]] bool exact() const;
  [[nodiscard]] bool sortable() const { return family_ != 0; }
  [[nodiscard]] bool sameAs(const Comparison& other) const;
  [[nodiscard]] bool isFamily(Oid family, Oid collation) const;
  // Whether the operator is true exactly of values that agree.
  [[nodiscard]] bool isEquality(Oid operation, Oid collation) const;
  [[nodiscard]] bool isEquality(Oid operation) const { return isEquality(operation, collation_); }

 private:
  Oid type_;        // below its domains
  Oid collation_;   // none for a deterministic one, since all of those compare bytes
  Oid family_ = 0;  // the default btree family
  Oid family_type_ = 0;
  Oid equality_ = 0;
};

// A conversion of one value.
struct Cast {
  Node* argument = nullptr;
  bool injective = false;  // where the results agree, so do the arguments
  bool congruent = false;  // where the arguments agree, so do the results
  bool total = false;      // the result is null only for a null
  bool foldable = false;   // applying it to a literal runs nothing but immutable built-in code
};

// Nothing for any other expression. The result of a cast of null is null.
std::optional<Cast> asCast(const Node* expression);

// The version of the collator in use, and the one that the catalog records. Empty where there is none.
std::string actualCollatorVersion(Oid collation);
std::optional<std::string> recordedCollatorVersion(Oid collation);

// Whether a collation, or one inside the type, has changed version since it was recorded.
bool collationVersionChanged(Oid type, Oid collation);

}  // namespace kept::query
