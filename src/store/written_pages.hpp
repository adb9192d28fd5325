// The pages of a view on which this process has put rows, for the statistics that say where a target lies.
#pragma once

#include <cstdint>
#include <set>

#include "pg/fwd.hpp"

namespace kept::store {

void noteWrittenPage(Oid view, std::uint32_t page);
// Those noted since the last call. After a rollback there may be too many.
std::set<std::uint32_t> takeWrittenPages(Oid view);

}  // namespace kept::store
