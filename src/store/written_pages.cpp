#include "store/written_pages.hpp"

#include <map>
#include <set>
#include <utility>

namespace kept::store {
namespace {

std::map<Oid, std::set<std::uint32_t>> written_pages;

}  // namespace

void noteWrittenPage(Oid view, std::uint32_t page) { written_pages[view].insert(page); }

std::set<std::uint32_t> takeWrittenPages(Oid view) { return std::exchange(written_pages[view], {}); }

}  // namespace kept::store
