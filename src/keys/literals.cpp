// Telling the branches of a UNION ALL, or the rows of VALUES, apart by their constants.
#include <algorithm>

#include "keys/rules.hpp"

namespace kept::keys {
namespace {

// Every pair of alternatives is compared, so a long list is given up on.
constexpr std::size_t kMostAlternatives = 500;

bool disjoint(const Context& context, const Exprs& first, const Exprs& second, ColumnId column) {
  if (first.empty() || second.empty()) return false;
  return std::ranges::all_of(first, [&](Expr one) {
    return std::ranges::all_of(second, [&](Expr other) { return context.facts.differ(one, other, column); });
  });
}

bool tellApart(const Context& context, const algebra::Columns& columns, const Alternatives& alternatives,
               const std::vector<std::size_t>& positions) {
  for (std::size_t second = 1; second < alternatives.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first) {
      const auto differs = [&](std::size_t j) {
        return disjoint(context, alternatives[first][j], alternatives[second][j], columns[j]);
      };
      if (std::ranges::none_of(positions, differs)) return false;
    }
  }
  return true;
}

}  // namespace

void addLiterals(const Context& context, Knowledge& known, const algebra::Columns& columns,
                 const Alternatives& alternatives,
                 FunctionRef<void(const Variables&, const std::string&)> discriminate) {
  for (std::size_t j = 0; j < columns.size(); ++j) {
    if (std::ranges::any_of(alternatives, [&](const auto& literals) { return literals[j].empty(); }))
      continue;
    Exprs& all = known.variables[known.columns.at(columns[j])].literals;
    for (const auto& literals : alternatives) all.insert(all.end(), literals[j].begin(), literals[j].end());
  }
  if (alternatives.size() < 2 || alternatives.size() > kMostAlternatives) return;
  const auto report = [&](const std::vector<std::size_t>& positions) {
    algebra::Columns found;
    Variables variables;
    for (const std::size_t j : positions)
      variables.push_back(known.columns.at(found.emplace_back(columns[j])));
    discriminate(variables, context.describe(found));
  };
  const auto suffice = [&](const std::vector<std::size_t>& positions) {
    return tellApart(context, columns, alternatives, positions);
  };
  std::vector<std::size_t> others;
  for (std::size_t j = 0; j < columns.size(); ++j) suffice({j}) ? report({j}) : others.push_back(j);
  if (!suffice(others)) return;
  for (std::size_t i = others.size(); i-- > 0;) {
    std::vector<std::size_t> fewer = others;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (suffice(fewer)) others = std::move(fewer);
  }
  report(others);
}

}  // namespace kept::keys
