// Where a query's scans stood when it failed. The row that made it fail is often one of those.
#pragma once

#include <cstdint>
#include <span>

#include "pg/fwd.hpp"

struct PlanState;

namespace kept::query {

struct ScanPosition {
  Oid relation = 0;
  std::uint32_t page = 0;
  std::uint16_t item = 0;
};

// After an error, while the executor's memory is still there.
void noteScanPositions(PlanState* failed);
std::span<const ScanPosition> lastScanPositions();

}  // namespace kept::query
