#include "pg/compat/wal_pages.hpp"

#include <array>
#include <bit>
#include <memory>
#include <span>

#include "pg/handles.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/heapam_xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogutils.h"
}

namespace kept::pg {
namespace {

#if PG_VERSION_NUM >= 160000
using RelationFile = RelFileLocator;
RelationFile fileOf(const RelationData* relation) { return relation->rd_locator; }
#else
using RelationFile = RelFileNode;
RelationFile fileOf(const RelationData* relation) { return relation->rd_node; }
#endif

using FileId = std::array<Oid, 3>;
FileId idOf(RelationFile file) { return std::bit_cast<FileId>(file); }

bool writesHeapRows(const XLogReaderState* reader) {
  return XLogRecGetRmid(reader) == RM_HEAP_ID ||
         (XLogRecGetRmid(reader) == RM_HEAP2_ID &&
          (XLogRecGetInfo(reader) & XLOG_HEAP_OPMASK) == XLOG_HEAP2_MULTI_INSERT);
}

std::span<const Oid> truncatedBy(const XLogReaderState* reader) {
  if (XLogRecGetRmid(reader) != RM_HEAP_ID ||
      (XLogRecGetInfo(reader) & XLOG_HEAP_OPMASK) != XLOG_HEAP_TRUNCATE)
    return {};
  const auto* record = as<xl_heap_truncate>(XLogRecGetData(reader));
  return record->dbId == MyDatabaseId ? std::span(record->relids, record->nrelids) : std::span<const Oid>();
}

// A TRUNCATE has no page.
void forEachWrite(const std::vector<Oid>& relations, Lsn from, Lsn to,
                  FunctionRef<void(Oid, BlockNumber, Lsn)> visit) {
  std::map<FileId, Oid> files;
  for (const Oid relation : relations) files[idOf(fileOf(OpenRelation(relation, NoLock).get()))] = relation;

  XLogReaderRoutine routine{read_local_xlog_page, wal_segment_open, wal_segment_close};
  const std::unique_ptr<XLogReaderState, void (*)(XLogReaderState*)> reader(
      call(XLogReaderAllocate, wal_segment_size, nullptr, &routine, nullptr), XLogReaderFree);
  if (!reader) throw std::bad_alloc();

  for (call(beginReadingAfter, reader.get(), from); reader->EndRecPtr < to;) {
    checkForInterrupts();
    char* problem = nullptr;
    if (call(XLogReadRecord, reader.get(), &problem) == nullptr)
      raise({ERRCODE_DATA_CORRUPTED, "could not read the WAL", problem != nullptr ? problem : ""});
    for (const Oid relation : truncatedBy(reader.get()))
      visit(relation, InvalidBlockNumber, reader->EndRecPtr);
    for (int block = 0; writesHeapRows(reader.get()) && block <= XLogRecMaxBlockId(reader); ++block) {
      RelationFile file{};
      BlockNumber page = 0;
      if (!XLogRecGetBlockTagExtended(reader.get(), block, &file, nullptr, &page, nullptr)) continue;
      if (const auto found = files.find(idOf(file)); found != files.end())
        visit(found->second, page, reader->EndRecPtr);
    }
  }
}

}  // namespace

void beginReadingAfter(XLogReaderState* reader, Lsn end) {
  const Lsn header = XLogSegmentOffset(end, wal_segment_size) == 0 ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
  XLogBeginRead(reader, end % XLOG_BLCKSZ == 0 ? end + header : end);
  reader->EndRecPtr = end;
}

RowsOf rowsChangedBy(XLogReaderState* reader) noexcept {
  if (!writesHeapRows(reader)) return RowsOf::None;
  RelationFile file{};
  const bool has_page = XLogRecGetBlockTagExtended(reader, 0, &file, nullptr, nullptr, nullptr);
  return has_page && idOf(file).back() < FirstUnpinnedObjectId ? RowsOf::Catalog : RowsOf::Table;
}

PagesByRelation pagesWrittenBetween(const std::vector<Oid>& relations, Lsn from, Lsn to) {
  PagesByRelation pages;
  forEachWrite(relations, from, to, [&](Oid relation, BlockNumber page, Lsn /*end*/) {
    if (page != InvalidBlockNumber) pages[relation].insert(page);
  });
  return pages;
}

std::map<Oid, Lsn> lastWritesBetween(const std::vector<Oid>& relations, Lsn from, Lsn to) {
  std::map<Oid, Lsn> last;
  forEachWrite(relations, from, to,
               [&](Oid relation, BlockNumber /*page*/, Lsn end) { last[relation] = end; });
  return last;
}

}  // namespace kept::pg
