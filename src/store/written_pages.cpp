#include "store/written_pages.hpp"

#include <map>
#include <set>

namespace kept::store {
namespace {

std::map<Oid, std::set<std::uint32_t>> written_pages;

}  // namespace

void noteWrittenPage(Oid view, std::uint32_t page) { written_pages[view].insert(page); }

std::vector<std::uint32_t> takeWrittenPages(Oid view) {
  const auto entry = written_pages.extract(view);
  return entry ? std::vector(entry.mapped().begin(), entry.mapped().end()) : std::vector<std::uint32_t>();
}

}  // namespace kept::store
