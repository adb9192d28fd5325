// Keys of the parts of a plan that is being compiled. What is learnt of one part serves those above it.
#pragma once

#include "keys/inference.hpp"
#include "query/keys/facts.hpp"

namespace kept::query {

class SubplanKeys {
 public:
  explicit SubplanKeys(Expressions& expressions)
      : facts_(expressions, offered_, CatalogFacts::InferredKeys::Ignore), inference_(expressions, facts_) {}

  // Those of the columns on which no two rows are equal, for given values of the plan's free columns.
  std::optional<algebra::Columns> within(const algebra::PlanPtr& plan, const algebra::Columns& columns) {
    const auto key = inference_.keyWithin(plan, columns);
    return key ? std::optional(key->columns) : std::nullopt;
  }

 private:
  OfferedKeys offered_;
  CatalogFacts facts_;
  keys::Inference inference_;
};

}  // namespace kept::query
