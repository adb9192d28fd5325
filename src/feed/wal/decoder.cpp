#include "feed/wal/decoder.hpp"

#include "feed/wal/slot.hpp"
#include "feed/wal/undone_ddl.hpp"
#include "pg/compat/replication.hpp"
#include "pg/compat/wal_pages.hpp"
#include "pg/handles.hpp"
#include "pg/internals/buffer_lists.hpp"
#include "pg/process/memory_budget.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/xlog_internal.h"
#include "access/xlogutils.h"
#include "catalog/catalog.h"
#include "catalog/pg_description.h"
#include "replication/decode.h"
#include "replication/logical.h"
#include "replication/origin.h"
#include "storage/procarray.h"
#include "storage/sinval.h"

PGDLLEXPORT void _PG_output_plugin_init(
    OutputPluginCallbacks* callbacks);  // NOLINT(bugprone-reserved-identifier)
}

namespace kept::feed {
namespace {

Collector* collector = nullptr;  // none if someone else decodes with our plugin: they get nothing
bool reached_flush = false;
bool resetting = false;

template <class Body>
void collect(Body body) {
  if (collector != nullptr) pg::entry(body);
}

void onChange(LogicalDecodingContext* /*context*/, ReorderBufferTXN* transaction, Relation relation,
              ReorderBufferChange* change) {
  if (!IsCatalogRelation(relation)) collect([&] { collector->change(transaction->xid, relation, *change); });
}

// PostgreSQL marks a subtransaction with no changes as spilled too. It then asserts that it has a last
// position, which would stop a server that is built with assertions.
void onStreamStart(LogicalDecodingContext* /*context*/, ReorderBufferTXN* transaction) noexcept {
  const auto settle = [](ReorderBufferTXN* part) {
    if (rbtxn_is_serialized(part) && part->final_lsn == InvalidXLogRecPtr) part->final_lsn = part->first_lsn;
  };
  settle(transaction);
  pg::forEachTransaction(transaction->subtxns, settle);
}

void onTruncate(LogicalDecodingContext* /*context*/, ReorderBufferTXN* transaction, int count,
                Relation* relations, ReorderBufferChange* change) {
  collect([&] {
    for (int i = 0; i < count; ++i) collector->truncate(transaction->xid, relations[i], *change);
  });
}

// The reader stands at the commit's record.
void onCommit(LogicalDecodingContext* context, ReorderBufferTXN* transaction, XLogRecPtr lsn) {
  xl_xact_parsed_commit record;
  ParseCommitRecord(XLogRecGetInfo(context->reader), pg::as<xl_xact_commit>(XLogRecGetData(context->reader)),
                    &record);
  collect([&] {
    collector->commit(transaction->xid, std::span(record.subxacts, record.nsubxacts), lsn,
                      transaction->xact_time.commit_time, rbtxn_has_catalog_changes(transaction));
  });
}

void onAbort(LogicalDecodingContext* /*context*/, ReorderBufferTXN* aborted, XLogRecPtr /*lsn*/) {
  if (aborted->toptxn == nullptr) collect([&] { collector->abort(aborted->xid); });
}

// The flushed WAL can end inside a record, and waiting for the rest could take any time.
int readFlushedPage(XLogReaderState* reader, XLogRecPtr page, int wanted, XLogRecPtr record, char* buffer) {
  reached_flush = page + wanted > GetFlushRecPtr(nullptr);
  return reached_flush ? -1 : read_local_xlog_page(reader, page, wanted, record, buffer);
}

XLogReaderRoutine readerOf(XLogPageReadCB read_page) {
  return {read_page, wal_segment_open, wal_segment_close};
}

// Each would stay as large as the largest row that has passed. Neither holds anything between two records.
void shrinkBuffers(LogicalDecodingContext* context) {
  constexpr std::uint32_t kLargestKept = 1U << 20U;
  if (XLogReaderState* reader = context->reader; reader->readRecordBufSize > kLargestKept) {
    reader->readRecordBuf = static_cast<char*>(repalloc(reader->readRecordBuf, kLargestKept));
    reader->readRecordBufSize = kLargestKept;
  }
  if (ReorderBuffer* buffer = context->reorder; buffer->outbufsize > kLargestKept) {
    pfree(std::exchange(buffer->outbuf, nullptr));
    buffer->outbufsize = 0;
  }
}

// Recent servers load only the plugins that a setting lists. Ours is added for this process alone.
void allowPlugin() {
  if (pg::call(GetConfigOption, "output_plugin_libraries", true, false) != nullptr)
    pg::call(SetConfigOption, "output_plugin_libraries", kPlugin, PGC_SIGHUP, PGC_S_OVERRIDE);
}

void resetCaches() {
  resetting = true;
  pg::call(InvalidateSystemCaches);
  resetting = false;
}

// Decoding fills the caches with the catalog as it was, and maintenance with the catalog as it is. They can
// share them only while the two are the same. Decoding reads them only for a table's rows.
struct CacheUse {
  bool catalogs_differ = false;
  bool has_begun = false;

  void begin() {
    if (!std::exchange(has_begun, true) && catalogs_differ) resetCaches();
  }
} cache_use;

// PostgreSQL asks this before it takes in a change.
bool isOfNoUse(LogicalDecodingContext* context, RepOriginId origin) {
  const pg::RowsOf rows = pg::rowsChangedBy(context->reader);
  if (origin == DoNotReplicateId || rows == pg::RowsOf::Catalog) return true;
  if (rows == pg::RowsOf::Table) collect([] { cache_use.begin(); });
  return false;
}

void transact(FunctionRef<void()> body) { pg::require(pg::tryTransaction(body)); }

void awaitWriters() { awaitTransactionsBefore(U64FromFullTransactionId(ReadNextFullTransactionId())); }

// Answers whether a catalog may have changed meanwhile.
bool makeSlot(const std::string& name) {
  const std::uint64_t invalidations = SharedInvalidMessageCounter;
  allowPlugin();
  pg::call(CheckLogicalDecodingRequirements);
  pg::createEphemeralSlot(name);
  XLogReaderRoutine reader = readerOf(read_local_xlog_page);
  pg::guard([&] {
    InvalidateCatalogSnapshot();  // the wait can be long, and must not hold back vacuum
    LogicalDecodingContext* context =
        CreateInitDecodingContext(kPlugin, NIL, false, InvalidXLogRecPtr, &reader, nullptr, nullptr, nullptr);
    DecodingContextFindStartpoint(context);
    FreeDecodingContext(context);
    ReplicationSlotPersist();
    ReplicationSlotRelease();
  });
  awaitWriters();  // one may be logged before the slot's start and not yet be visible
  pg::call(AcceptInvalidationMessages);
  return SharedInvalidMessageCounter != invalidations;
}

// PostgreSQL can overlook DDL that commits in a new slot's first wait, and then decodes with the catalog
// from before it. That lasts until the next DDL after a record of the running transactions. So both are
// logged here, and the slot starts after all who wrote before them.
void startPastOverlookedDdl(const std::string& name) {
  transact([] {
    markRestartPoint();
    pg::call(GetCurrentTransactionId);
    pg::call(CacheInvalidateCatalog, DescriptionRelationId);  // counts as DDL, and empties no cache
  });
  transact([&] {
    awaitWriters();
    const Lsn start = flushAll();
    pg::acquireSlot(name);
    pg::call(LogicalConfirmReceivedLocation, start);
    pg::call(ReplicationSlotMarkDirty);
    releaseSlot();
    awaitWriters();
  });
}

}  // namespace

void awaitTransactionsBefore(FullXid limit) {
  const Version now = Version::of(pg::call(GetTransactionSnapshot));
  std::vector<FullXid> running = now.running;
  for (FullXid xid = now.xmax; xid < limit; ++xid) running.push_back(xid);
  for (const FullXid xid : running) {
    if (xid < limit && TransactionIdIsNormal(static_cast<TransactionId>(xid)))
      pg::call(XactLockTableWait, static_cast<TransactionId>(xid), nullptr, nullptr, XLTW_None);
  }
}

Version Decoder::createSlot(const std::string& name) {
  bool met_ddl = false;
  transact([&] { met_ddl = makeSlot(name); });
  if (met_ddl) startPastOverlookedDdl(name);
  Version version;
  transact([&] { version = Version::of(pg::call(GetTransactionSnapshot)); });
  return version;
}

Decoder::Decoder(const std::string& slot, Collector& into) : catalog_changes_until_(insertPosition()) {
  allowPlugin();
  pg::call(CheckLogicalDecodingRequirements);
  pg::acquireSlot(slot);
  collector = &into;
  const pg::InContext in_decoder(memory_);
  XLogReaderRoutine reader = readerOf(readFlushedPage);
  context_ =
      pg::call(CreateDecodingContext, InvalidXLogRecPtr, NIL, false, &reader, nullptr, nullptr, nullptr);
  pg::call(XLogBeginRead, context_->reader, MyReplicationSlot->data.restart_lsn);
}

Lsn Decoder::position() const { return context_->reader->EndRecPtr; }

bool Decoder::resettingCaches() { return resetting; }

bool Decoder::catalogMayHaveChanged() {
  if (std::exchange(invalidations_, SharedInvalidMessageCounter) != SharedInvalidMessageCounter)
    catalog_changes_until_ = insertPosition() + 1;
  return position() < catalog_changes_until_;
}

void Decoder::decodeTo(Lsn end, Open open) {
  if (position() >= end) return;
  cache_use = {catalogMayHaveChanged()};
  if (!dlist_is_empty(&context_->reorder->toplevel_by_lsn)) cache_use.begin();  // their rows are already in
  readRecords(end, open);
  if ((catalogMayHaveChanged() || cache_use.catalogs_differ) && cache_use.has_begun) resetCaches();
}

void Decoder::readRecords(Lsn end, Open open) {
  constexpr int kLastStretchKb = 64;  // also the least that PostgreSQL streams
  // A large transaction is streamed from this size on, which is far cheaper than PostgreSQL's spilling.
  logical_decoding_work_mem = operatorBudgetKb();
  const pg::InContext in_decoding(context_->context);
  ResourceOwner owner = CurrentResourceOwner;
  XLogReaderState* reader = context_->reader;
  pg::guard([&] {
    while (reader->EndRecPtr < end) {
      CHECK_FOR_INTERRUPTS();
      const Lsn next = reader->EndRecPtr;
      char* problem = nullptr;
      if (XLogReadRecord(reader, &problem) == nullptr) {
        if (!reached_flush)
          elog(ERROR, "could not read the WAL: %s", problem != nullptr ? problem : "no record");
        pg::beginReadingAfter(reader, next);
        break;
      }
      if (open == Open::Collect && next + Lsn{kLastStretchKb} * 1024 >= end)
        logical_decoding_work_mem = kLastStretchKb;
      forgetUndoneDdl(context_);
      LogicalDecodingProcessRecord(context_, reader);
      // Replaying a transaction leaves these two at the enclosing transaction's.
      CurrentResourceOwner = owner;
      MemoryContextSwitchTo(context_->context);
    }
    shrinkBuffers(context_);
  });
}

void Decoder::confirm(Lsn position) const {
  if (position <= context_->slot->data.confirmed_flush) return;
  pg::call(LogicalConfirmReceivedLocation, position);
  pg::call(ReplicationSlotMarkDirty);
}

}  // namespace kept::feed

void _PG_output_plugin_init(OutputPluginCallbacks* callbacks) {  // NOLINT(bugprone-reserved-identifier)
  using namespace kept::feed;                                    // NOLINT(google-build-using-namespace)
  const auto nothing = [](LogicalDecodingContext* /*context*/, ReorderBufferTXN* /*transaction*/) {};
  callbacks->begin_cb = callbacks->stream_stop_cb = nothing;
  callbacks->stream_start_cb = onStreamStart;
  callbacks->change_cb = callbacks->stream_change_cb = onChange;
  callbacks->truncate_cb = callbacks->stream_truncate_cb = onTruncate;
  callbacks->commit_cb = callbacks->stream_commit_cb = onCommit;
  callbacks->stream_abort_cb = onAbort;
  callbacks->filter_by_origin_cb = isOfNoUse;
}
