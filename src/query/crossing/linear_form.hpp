// Splits a sum into the terms that read a row and those that read the time.
#pragma once

#include <vector>

#include "query/expressions.hpp"
#include "query/search/sums.hpp"

namespace kept::query {

class LinearForm {
 public:
  explicit LinearForm(const Expressions& expressions) : expressions_(expressions) {}

  // Adds the term's position, times the factor. Answers whether it could part the row from the time.
  bool add(const Node* term, double factor);
  // The same for a term that is not to be split.
  bool addWhole(const Node* term, double factor);

  [[nodiscard]] bool readsTime() const { return !of_time_.empty(); }
  // Whether it is just one term of each kind, as they were given.
  [[nodiscard]] bool isPlain() const;
  // The sum is value − bound, except that a plain one's factors are left out.
  [[nodiscard]] Node* value(bool plain) const;
  [[nodiscard]] Node* bound(bool plain) const;

  // After a failure: a term that is the greatest or the least of these, as an absolute value is too.
  const Node* extreme = nullptr;
  std::vector<const Node*> candidates;

 private:
  static Sum partsOf(const Node* term);
  bool isExtreme(const Node* term);

  const Expressions& expressions_;
  Sum of_row_;
  Sum of_time_;
  Sum constants_;
  bool split_ = false;
};

}  // namespace kept::query
