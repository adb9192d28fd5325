// Rows in which one input is absent: the unmatched rows of an outer join, and the rows of a UNION
// ALL's other branches. A key of that input would be wrong as it stands, since all such rows agree
// on its nulls. What remains true is each dependency among rows that are alike in having the input,
// as long as it concludes something about that input: where it is absent, that is null in both.
#include <algorithm>

#include "keys/closure.hpp"
#include "keys/rules.hpp"

namespace kept::keys {
namespace {

std::vector<bool> variablesSince(const Knowledge& known, const Extent& start) {
  std::vector<bool> padded(known.variables.size(), true);
  std::fill_n(padded.begin(), start.variables, false);
  for (const auto& [column, variable] : known.free)
    padded[variable] = padded[known.imageOf(variable)] = false;
  return padded;
}

void dischargeGuard(Rule& rule, const Closure& non_null) {
  const auto met = std::partition(rule.guard.begin(), rule.guard.end(),
                                  [&](Variable variable) { return !non_null.contains(variable); });
  extend(rule.proof, non_null.proofOf({met, rule.guard.end()}));
  rule.guard.erase(met, rule.guard.end());
}

}  // namespace

Extent extentOf(const Knowledge& known) {
  return {known.variables.size(), known.dependencies.size(), known.non_nulls.size()};
}

void pad(Knowledge& known, const Extent& start, Variable row, Variable presence) {
  const Closure non_null = Closure::ofNonNulls(known);
  const std::vector<bool> padded = variablesSince(known, start);
  const auto allPadded = [&](const Variables& variables) {
    return std::ranges::all_of(variables, [&](Variable variable) { return padded[variable]; });
  };

  for (std::size_t i = start.dependencies; i < known.dependencies.size(); ++i) {
    Rule& rule = known.dependencies[i];
    dischargeGuard(rule, non_null);
    if (allPadded(rule.to)) {
      rule.from.push_back(presence);
    } else {
      rule.guard.push_back(row);
    }
  }
  for (std::size_t i = start.non_nulls; i < known.non_nulls.size(); ++i)
    known.non_nulls[i].from.push_back(row);
  std::erase_if(known.terms, [&](const auto& entry) {
    return padded[entry.second.variable] && !(entry.second.null_on_nulls && allPadded(entry.first.second));
  });
  for (Variable variable = 0; variable < std::ssize(padded); ++variable) {
    if (padded[variable]) known.variables[variable].literals.clear();
  }
}

void padInput(Knowledge& known, const Extent& start, const Knowledge& input, Variable row,
              Variable presence) {
  const Closure non_null = Closure::ofNonNulls(known);
  pad(known, start, row, presence);
  known.determine({row}, {presence});
  known.determine({}, {presence}, {}, {row});
  for (const auto& entry : input.columns) {
    const Variable variable = known.columns.at(entry.first);
    known.inferNotNull({variable}, {row});
    if (non_null.contains(variable)) known.determine({variable}, {presence}, non_null.proofOf({variable}));
  }
}

}  // namespace kept::keys
