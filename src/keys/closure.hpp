// What follows from a plan's rules, in time linear in their size, and by which steps.
#pragma once

#include "keys/knowledge.hpp"

namespace kept::keys {

class Closure {
 public:
  static Closure ofNonNulls(const Knowledge& known);
  // Over the dependencies whose guards hold in every row.
  static Closure ofDependencies(const Knowledge& known);

  void deriveFrom(const Variables& given);
  [[nodiscard]] bool contains(Variable variable) const { return derived_by_[variable] != kUnknown; }
  [[nodiscard]] bool containsAll(const Variables& variables) const;
  [[nodiscard]] Proof proofOf(const Variables& variables) const;

 private:
  static constexpr int kUnknown = -2;
  static constexpr int kGiven = -1;

  Closure(std::vector<Rule> rules, std::size_t variables);

  std::vector<Rule> rules_;
  std::vector<std::vector<int>> waiting_;  // for each variable, the rules that need it
  std::vector<int> derived_by_;            // for each variable, the rule that gave it
};

}  // namespace kept::keys
