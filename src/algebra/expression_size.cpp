#include "algebra/expression_size.hpp"

#include <algorithm>

#include "algebra/plan.hpp"

namespace kept::algebra {
namespace {

constexpr std::size_t kMostAddedReferences = 250;

std::size_t sizeOfColumn(ColumnId column, const Sizes& sizes) {
  const auto found = sizes.find(column);
  return found != sizes.end() ? found->second : 1;
}

}  // namespace

std::size_t sizeOf(const Columns& references, const Sizes& sizes) {
  std::size_t size = 0;
  for (const ColumnId column : references) size += sizeOfColumn(column, sizes);
  return size;
}

bool growsLarge(const Plan& plan, const Sizes& sizes, const Scalars& scalars) {
  return !sizes.empty() && std::ranges::any_of(propertiesOf(plan).expressions, [&](const Expr* expr) {
    const Columns references = scalars.referencesIn(*expr);
    std::size_t largest = 0;
    for (const ColumnId column : references) largest = std::max(largest, sizeOfColumn(column, sizes));
    return sizeOf(references, sizes) > largest + references.size() + kMostAddedReferences;
  });
}

}  // namespace kept::algebra
