#include "query/scan_positions.hpp"

#include <array>

#include "pg/postgres.hpp"

namespace kept::query {
namespace {

std::array<ScanPosition, 64> scan_positions;
std::size_t scan_position_count = 0;

bool notePositionOf(PlanState* node, void* context) {
  const bool index_only = IsA(node, IndexOnlyScanState);
  if (index_only || IsA(node, SeqScanState) || IsA(node, IndexScanState) || IsA(node, BitmapHeapScanState)) {
    const auto* scan = pg::as<ScanState>(node);
    if (TupIsNull(scan->ss_ScanTupleSlot)) return false;
    const ItemPointerData& row = index_only ? pg::as<IndexOnlyScanState>(node)->ioss_ScanDesc->xs_heaptid
                                            : scan->ss_ScanTupleSlot->tts_tid;
    if (ItemPointerIsValid(&row) && scan_position_count < scan_positions.size()) {
      scan_positions[scan_position_count++] = {RelationGetRelid(scan->ss_currentRelation),
                                               ItemPointerGetBlockNumber(&row),
                                               ItemPointerGetOffsetNumber(&row)};
    }
  }
  return planstate_tree_walker(node, KEPT_WALKER(notePositionOf), context);
}

}  // namespace

void noteScanPositions(PlanState* failed) {
  scan_position_count = 0;
  if (failed != nullptr) pg::call(notePositionOf, failed, nullptr);
}

std::span<const ScanPosition> lastScanPositions() { return {scan_positions.data(), scan_position_count}; }

}  // namespace kept::query
