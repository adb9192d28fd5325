#include "kafka/objects/status.hpp"

#include "catalog/tables/records.hpp"
#include "kafka/objects/sql.hpp"
#include "sinks/origin.hpp"

#include "pg/postgres.hpp"

namespace kept::kafka {
namespace {

constexpr const char* kStatusTable = "kafka_status";
// A relation's own lock has another kind of tag, so these conflict with nothing of PostgreSQL's.
constexpr std::uint16_t kStatusLock = 0x4B01;
constexpr std::uint16_t kWaitLock = 0x4B02;

// Asks for it without waiting, and does not keep it.
LockAcquireResult probeLock(Oid table, std::uint16_t kind) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, table, kind);
  const LockAcquireResult result = pg::call(LockAcquire, &tag, ExclusiveLock, false, true);
  if (result != LOCKACQUIRE_NOT_AVAIL) pg::call(LockRelease, &tag, ExclusiveLock, false);
  return result;
}

Status unpackStatus(std::string_view bytes) {
  Status status;
  Trouble& trouble = status.trouble;
  Unpacker fields(bytes);
  fields >> status.ready >> trouble.kind >> trouble.cause >> trouble.partition >> trouble.offset >>
      trouble.resume_at >> status.has_offsets >> status.behind >> status.complete_as_of >>
      status.failed_as_of >> status.origin >> status.cursor;
  status.positions = parsePositions(fields.next<std::string>());
  return status;
}

std::optional<Positions> readPositions(const std::string& table, const std::string& id) {
  const AsSuperuser superuser;
  const auto text = runSql("SELECT positions FROM " + table + " WHERE id = $1", {textParameter(id)});
  return text ? std::optional(parsePositions(*text)) : std::nullopt;
}

// Only then can a restore add to the rows that it has read.
bool isOpenToWriters(const std::string& id) {
  return std::ranges::any_of(allTables(), [&](const Definition& table) {
    return table.id() == id && !table.enabled && readStatus(table).has_offsets;
  });
}

}  // namespace

bool Status::isPaused() const { return !sinks::continuesOrigin(origin); }

Status readStatus(Oid relation, const std::string& id) {
  const std::optional<std::string> bytes = catalog::Records(kStatusTable).get(relation, id);
  return bytes ? unpackStatus(*bytes) : Status();
}

void writeStatus(Oid relation, const std::string& id, const Status& status) {
  const Trouble& trouble = status.trouble;
  Packer fields;
  fields << status.ready << trouble.kind << trouble.cause << trouble.partition << trouble.offset
         << trouble.resume_at << status.has_offsets << status.behind << status.complete_as_of
         << status.failed_as_of << status.origin << status.cursor << printPositions(status.positions);
  catalog::Records(kStatusTable).update(relation, id, [&](const std::optional<std::string>& old) {
    return old == fields.bytes() ? std::nullopt : std::optional(fields.bytes());
  });
  pg::call(CommandCounterIncrement);
}

void lockStatus(Oid table) {
  pg::call(LockDatabaseObject, RelationRelationId, table, kStatusLock, ExclusiveLock);
}

bool holdsStatusLock(Oid table) { return probeLock(table, kStatusLock) > LOCKACQUIRE_OK; }

std::optional<Positions> readOffsets(const std::string& id) {
  return readPositions("kept.kafka_offsets", id);
}

void writeOffsets(const std::string& id, const Positions& positions) {
  const AsSuperuser superuser;
  const std::vector<SqlParameter> row{textParameter(id), textParameter(printPositions(positions))};
  if (!runSql("UPDATE kept.kafka_offsets SET positions = $2 WHERE id = $1 RETURNING id", row))
    runSql("INSERT INTO kept.kafka_offsets VALUES ($1, $2)", row);
}

bool offsetsBelongToAnother(const Definition& table) {
  bool found = false;
  catalog::Records(kStatusTable)
      .forEach(std::nullopt, [&](Oid relation, std::string_view id, std::string_view bytes) {
        found = found || (id == table.id() && relation != table.relation && unpackStatus(bytes).has_offsets);
      });
  return found;
}

void eraseOffsets(const std::string& id) {
  const AsSuperuser superuser;
  runSql("DELETE FROM kept.kafka_offsets WHERE id = $1", {textParameter(id)});
  runSql("DELETE FROM kept.kafka_skips WHERE id = $1", {textParameter(id)});
}

std::optional<Positions> readRestoredOffsets(const std::string& id) {
  return readPositions("kept.kafka_dump", id);
}

void takeRestoredOffsets(const std::string& id) {
  const AsSuperuser superuser;
  runSql(
      "WITH left_over AS (DELETE FROM kept.kafka_dump WHERE id = $1 RETURNING *) "
      "INSERT INTO kept.kafka_dump SELECT * FROM left_over",
      {textParameter(id)});
}

std::set<std::pair<std::int32_t, std::int64_t>> readSkippedMessages(const std::string& id) {
  const AsSuperuser superuser;
  std::istringstream words(
      runSql("SELECT string_agg(partition || ' ' || first_offset, ' ') FROM kept.kafka_skips "
             "WHERE id = $1 AND reason = 'message' AND skipped_at > ALL "
             "(SELECT skipped_at FROM kept.kafka_skips WHERE id = $1 AND reason = 'new topic')",
             {textParameter(id)})
          .value_or(""));
  std::set<std::pair<std::int32_t, std::int64_t>> skipped;
  for (std::pair<std::int32_t, std::int64_t> at; words >> at.first >> at.second;) skipped.insert(at);
  return skipped;
}

bool hasSkippedToNewTopic(const std::string& id) {
  const AsSuperuser superuser;
  return runSql("SELECT 1 FROM kept.kafka_skips WHERE id = $1 AND reason = 'new topic'", {textParameter(id)})
      .has_value();
}

// A status commits with its definition, so one that is read first cannot be taken for an orphan.
void eraseOrphans() {
  std::map<std::pair<Oid, std::string>, bool> orphans;
  catalog::Records records(kStatusTable);
  records.forEach(std::nullopt, [&](Oid relation, std::string_view id, std::string_view bytes) {
    orphans[{relation, std::string(id)}] = unpackStatus(bytes).has_offsets;
  });
  pg::call(AcceptInvalidationMessages);
  for (const std::vector<Definition>& live : {allTables(), allSinks()}) {
    for (const Definition& definition : live) orphans.erase({definition.relation, definition.id()});
  }
  for (const auto& [key, has_offsets] : orphans) {
    records.erase(key.first, key.second);
    if (!has_offsets) continue;
    eraseOffsets(key.second);
    runSql("DELETE FROM kept.kafka_dump WHERE id = $1", {textParameter(key.second)});
  }
}

void announceWait(Oid table) {
  pg::call(LockDatabaseObject, RelationRelationId, table, kWaitLock, ShareLock);
}
void endWait(Oid table) { pg::call(UnlockDatabaseObject, RelationRelationId, table, kWaitLock, ShareLock); }

bool isAwaited(Oid table) { return probeLock(table, kWaitLock) == LOCKACQUIRE_NOT_AVAIL; }

}  // namespace kept::kafka

// A parallel restore can bring an empty table's trigger before these rows. A table that has begun to read
// keeps its offsets, and if the restore can write it too, the row stays for TableFeed to judge.
KEPT_FUNCTION(kept_kafka_restore) {
  using namespace kept;
  if (!CALLED_AS_TRIGGER(fcinfo))
    pg::raise({ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, "this is a trigger's function"});
  const auto* event = pg::as<TriggerData>(fcinfo->context);
  const catalog::SystemTable::Entry row(event->tg_relation, event->tg_trigtuple);
  const auto column = [&](int number) { return kafka::textParameter(row.bytes(number).value_or("")); };
  if (kafka::isOpenToWriters(row.bytes(0).value_or(""))) return PointerGetDatum(event->tg_trigtuple);
  const kafka::AsSuperuser superuser;
  kafka::runSql("INSERT INTO kept.kafka_offsets VALUES ($1, $2) ON CONFLICT DO NOTHING",
                {column(0), column(1)});
  kafka::runSql(
      "INSERT INTO kept.kafka_skips SELECT * FROM json_populate_recordset(NULL::kept.kafka_skips, $1::json) "
      "ON CONFLICT DO NOTHING",
      {column(2)});
  return 0;
}
