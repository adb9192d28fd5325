// Rows in which one input is absent: the unmatched rows of an outer join, and the rows of a UNION
// ALL's other branches. A key of that input would be wrong as it stands, since all such rows agree
// on its nulls. What remains true is each dependency among rows that are alike in having the input,
// as long as it concludes something about that input: where it is absent, that is null in both.
#include <algorithm>
#include <span>

#include "keys/closure.hpp"
#include "keys/rules.hpp"

namespace kept::keys {
void dischargeGuards(Knowledge& known, std::size_t first) {
  const Closure non_null = Closure::ofNonNulls(known);
  for (Rule& rule : std::span(known.dependencies).subspan(first)) {
    const auto met = std::partition(rule.guard.begin(), rule.guard.end(),
                                    [&](Variable variable) { return !non_null.contains(variable); });
    extend(rule.proof, non_null.proofOf({met, rule.guard.end()}));
    rule.guard.erase(met, rule.guard.end());
  }
}

Extent extentOf(const Knowledge& known) {
  return {known.variables.size(), known.dependencies.size(), known.non_nulls.size()};
}

void pad(Knowledge& known, const Extent& start, Variable row, Variable presence) {
  boost::container::flat_set<Variable> free;
  for (const auto& [column, variable] : known.free) free.insert({variable, known.imageOf(variable)});
  const auto first = static_cast<Variable>(start.variables);
  const auto padded = [&](Variable variable) { return variable >= first && !free.contains(variable); };
  const auto allPadded = [&](const Variables& variables) { return std::ranges::all_of(variables, padded); };

  for (std::size_t i = start.dependencies; i < known.dependencies.size(); ++i) {
    Rule& rule = known.dependencies[i];

    if (allPadded(rule.to)) {
      rule.from.push_back(presence);
    } else {
      rule.guard.push_back(row);
    }
  }
  for (std::size_t i = start.non_nulls; i < known.non_nulls.size(); ++i)
    known.non_nulls[i].from.push_back(row);
  std::erase_if(known.terms, [&](const auto& entry) {
    return padded(entry.second.variable) && !(entry.second.null_on_nulls && allPadded(entry.first.second));
  });
  for (Variable variable = first; variable < std::ssize(known.variables); ++variable) {
    if (padded(variable)) known.variables[variable].literals.clear();
  }
}

void padInput(Knowledge& known, const Extent& start, const Knowledge& input, Variable row,
              Variable presence) {
  const Closure non_null = Closure::ofNonNulls(known);
  dischargeGuards(known, start.dependencies);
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
