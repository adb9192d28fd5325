// Telling the branches of a UNION ALL, or the rows of VALUES, apart by their constants.
#include <algorithm>

#include "keys/rules.hpp"

namespace kept::keys {
namespace {

using Alternatives = std::vector<std::vector<Exprs>>;

// Every pair of alternatives is compared, so a long list is given up on.
constexpr std::size_t kMostAlternatives = 500;

bool disjoint(const Context& context, const Exprs& first, const Exprs& second, ColumnId column) {
  if (first.empty() || second.empty()) return false;
  return std::all_of(first.begin(), first.end(), [&](Expr one) {
    return std::all_of(second.begin(), second.end(),
                       [&](Expr other) { return context.facts.differ(one, other, column); });
  });
}

bool tellApart(const Context& context, const algebra::Columns& columns, const Alternatives& alternatives,
               const std::vector<std::size_t>& positions) {
  for (std::size_t second = 1; second < alternatives.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first) {
      const auto differs = [&](std::size_t j) {
        return disjoint(context, alternatives[first][j], alternatives[second][j], columns[j]);
      };
      if (std::none_of(positions.begin(), positions.end(), differs)) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<algebra::Columns> discriminators(const Context& context, const algebra::Columns& columns,
                                             const Alternatives& alternatives) {
  if (alternatives.size() < 2 || alternatives.size() > kMostAlternatives) return {};
  const auto suffice = [&](const std::vector<std::size_t>& positions) {
    return tellApart(context, columns, alternatives, positions);
  };
  std::vector<algebra::Columns> found;
  std::vector<std::size_t> others;
  for (std::size_t j = 0; j < columns.size(); ++j) {
    if (suffice({j})) {
      found.push_back({columns[j]});
    } else {
      others.push_back(j);
    }
  }
  if (!suffice(others)) return found;
  for (std::size_t i = others.size(); i-- > 0;) {
    std::vector<std::size_t> fewer = others;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (suffice(fewer)) others = std::move(fewer);
  }
  found.emplace_back();
  for (const std::size_t j : others) found.back().push_back(columns[j]);
  return found;
}

}  // namespace kept::keys
