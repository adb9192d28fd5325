// Parts of a view's file, and the rows in them.
#pragma once

#include <set>
#include <vector>

#include "row/row_format.hpp"

namespace kept::store {

struct PageRange {
  std::uint32_t first;
  std::uint32_t last;
};
using PageRanges = std::vector<PageRange>;

PageRanges allPages();
PageRanges rangesOf(const std::set<std::uint32_t>& pages);

// Sorts and joins ranges, and then closes the smallest gaps until at most that many are left.
void compact(PageRanges& ranges, std::size_t most);

// The rows on these pages that the active snapshot sees. Needs no more than a reader's lock.
void scanRows(Oid view, const PageRanges& ranges, FunctionRef<void(Row, std::uint32_t page)> visit);

}  // namespace kept::store
