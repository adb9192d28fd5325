#include "keys/closure.hpp"

#include <algorithm>
#include <set>

namespace kept::keys {

Closure::Closure(std::vector<Rule> rules, std::size_t variables)
    : rules_(std::move(rules)), waiting_(variables), derived_by_(variables, kUnknown) {
  for (int rule = 0; rule < std::ssize(rules_); ++rule) {
    for (const Variable variable : rules_[rule].from) waiting_[variable].push_back(rule);
  }
}

Closure Closure::ofNonNulls(const Knowledge& known) {
  Closure closure(known.non_nulls, known.variables.size());
  closure.deriveFrom({});
  return closure;
}

Closure Closure::ofDependencies(const Knowledge& known) {
  const Closure non_null = ofNonNulls(known);
  std::vector<Rule> rules;
  for (const Rule& rule : known.dependencies) {
    if (!non_null.containsAll(rule.guard)) continue;
    extend(rules.emplace_back(rule).proof, non_null.proofOf(rule.guard));
  }
  for (const auto& [column, variable] : known.free)
    rules.push_back({{kEvaluation}, {known.imageOf(variable)}});
  for (Variable variable = 0; variable < std::ssize(known.variables); ++variable) {
    const Variable value = known.variables[variable].value;
    if (value != variable) rules.push_back({{variable}, {value}});
  }
  return {std::move(rules), known.variables.size()};
}

void Closure::deriveFrom(const Variables& given) {
  std::ranges::fill(derived_by_, kUnknown);
  std::vector<Variable> found;
  const auto learn = [&](const Variables& variables, int rule) {
    for (const Variable variable : variables) {
      if (contains(variable)) continue;
      derived_by_[variable] = rule;
      found.push_back(variable);
    }
  };
  learn(given, kGiven);
  std::vector<std::size_t> missing(rules_.size());
  for (int rule = 0; rule < std::ssize(rules_); ++rule) {
    missing[rule] = rules_[rule].from.size();
    if (missing[rule] == 0) learn(rules_[rule].to, rule);
  }
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const int rule : waiting_[found[next]]) {
      if (--missing[rule] == 0) learn(rules_[rule].to, rule);
    }
  }
}

bool Closure::containsAll(const Variables& variables) const {
  return std::ranges::all_of(variables, [&](Variable variable) { return contains(variable); });
}

Proof Closure::proofOf(const Variables& variables) const {
  std::set<int> used;  // in the order of the rules, which is from the sources up
  for (Variables open = variables; !open.empty();) {
    const int rule = derived_by_[open.back()];
    open.pop_back();
    if (rule < 0 || !used.insert(rule).second) continue;
    open.insert(open.end(), rules_[rule].from.begin(), rules_[rule].from.end());
  }
  Proof proof;
  for (const int rule : used) extend(proof, rules_[rule].proof);
  return proof;
}

}  // namespace kept::keys
