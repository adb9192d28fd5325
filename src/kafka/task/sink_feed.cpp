// A sink takes its view's changes after a cursor, in a transaction that ends before Kafka is spoken to. So a
// broker that is down holds back nothing. broker/topic_writer.hpp says how each change is written once.
#include "catalog/addon.hpp"
#include "catalog/columns.hpp"
#include "catalog/declaration/declaration.hpp"
#include "catalog/tables/system_table.hpp"
#include "feed/wal/position.hpp"
#include "kafka/objects/sql.hpp"
#include "kafka/task/feeds.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/names.hpp"
#include "query/statements/statement.hpp"
#include "sinks/origin.hpp"
#include "sinks/sink.hpp"

#include "pg/postgres.hpp"

namespace kept::kafka {
namespace {

constexpr Timestamp kBetweenLooks = 5 * pg::kSecond;  // the view's writers call the task anyway
constexpr Timestamp kLongestDelivery = 2 * pg::kSecond;
constexpr Timestamp kLongestComparison = 300 * pg::kSecond;

// Equal rows must give equal bytes, whatever the server's settings.
const pg::Settings kMessageSettings{{"TimeZone", "UTC"},           {"DateStyle", "ISO, MDY"},
                                    {"IntervalStyle", "postgres"}, {"extra_float_digits", "1"},
                                    {"bytea_output", "hex"},       {"lock_timeout", "100ms"}};

// The view's rows that may share a key with a changed row. Others that come along cause no message.
std::string neighboursSql(const Definition& sink, const std::string& outputs, const ColumnTypes& columns) {
  std::vector<std::string> matches, ours, theirs;
  for (const int number : keyColumnsOf(sink)) {
    const ColumnType& column = columns.at(number - 1);
    ours.push_back("v." + pg::quoteIdentifier(column.name));
    theirs.push_back("(c.data)." + pg::quoteIdentifier(column.name));
    StringInfo clause = pg::call(makeStringInfo);
    const Oid equality = pg::call(lookup_type_cache, column.type, TYPECACHE_EQ_OPR)->eq_opr;
    pg::call(generate_operator_clause, clause, ours.back().c_str(), column.type, equality,
             theirs.back().c_str(), column.type);
    matches.emplace_back(clause->data);
  }
  const std::string rows = " UNION ALL SELECT NULL, 1, 1, " + outputs + " FROM " +
                           pg::qualifiedRelationName(sink.relation) + " v WHERE ";
  return rows + "EXISTS (SELECT FROM c WHERE " + pg::join(matches, " AND ") + ')' + rows + "num_nulls(" +
         pg::join(ours) + ") > 0 AND EXISTS (SELECT FROM c WHERE num_nulls(" + pg::join(theirs) + ") > 0)";
}

// Each row has the cursor, its copies before and after, and the encoder's columns.
std::string changesSql(const Definition& sink, const RowEncoder& encoder, const std::string& cursor,
                       bool unique) {
  const ColumnTypes columns = catalog::columnsOf(sink.relation);
  const std::string changes = "kept.changes(NULL::" + pg::qualifiedRelationName(sink.relation) + ", " +
                              (cursor.empty() ? "NULL" : pg::quoteLiteral(cursor)) + ')';
  const std::string outputs = encoder.selectList("(c.data)", columns);
  if (unique || cursor.empty())
    return "SELECT cursor, greatest(-weight, 0), greatest(weight, 0), " + outputs + " FROM " + changes + " c";
  return "WITH c AS MATERIALIZED (SELECT * FROM " + changes + ") SELECT cursor, -weight, 0::int8, " +
         outputs + " FROM c" + neighboursSql(sink, encoder.selectList("v", columns), columns);
}

// Moves the cursor, unless there are no rows.
Spool readChanges(const Definition& sink, const RowEncoder& encoder, std::string& cursor, bool unique) {
  Spool rows;
  bool moved = false;
  query::Statement(
      {.text = changesSql(sink, encoder, cursor, unique), .workload = query::Workload::AsWritten})
      .select([&](Row row) {
        if (!row.nulls[0] && !std::exchange(moved, true)) cursor = catalog::textOf(row.values[0]);
        const Row data{row.values + 3, row.nulls + 3};
        rows.add(encoder.key(data), encoder.value(data),
                 {DatumGetInt64(row.values[1]), DatumGetInt64(row.values[2])});
      });
  return rows;
}

}  // namespace

Timestamp SinkFeed::dueAt() const {
  if (status_ != saved_) return 0;
  if (stage_ == Stage::Connecting || stage_ == Stage::Delivering) return DT_NOEND;
  return std::max(retries_.not_before, looked_at_ + kBetweenLooks);
}

bool SinkFeed::isMidway() const {
  return stage_ == Stage::Delivering && pg::clockNow() < worth_waiting_until_;
}

void SinkFeed::finish() {
  if (const auto report = writer_ ? writer_->takeReport() : std::nullopt) takeReport(*report);
  if (status_ == saved_) return;
  const auto error = pg::tryTransact([&] {
    if (catalog::findAddon() != nullptr) writeStatus(definition.relation, definition.id(), *status_);
  });
  if (pg::tolerateTransient(error)) saved_ = status_;
}

bool SinkFeed::step() {
  finish();
  if (status_ != saved_) return false;
  if (pg::clockNow() < dueAt()) return false;
  looked_at_ = pg::clockNow();
  const std::optional<pg::Error> error = pg::tryTransact([&] {
    pg::call(LockRelationOid, definition.relation, AccessShareLock);
    if (stillHolds(definition)) stage_ == Stage::Stopped ? start() : look();
  });
  if (error)
    error->transient() ? retries_.putOffBriefly()
                       : noteTrouble({Trouble::Kind::Refusal, error->withDetail()});
  if (error) looked_at_ = 0;
  had_turn = had_turn || stage_ != Stage::Connecting;
  return stage_ == Stage::Delivering;
}

void SinkFeed::takeReport(const WriterReport& report) {
  if (report.trouble.any()) {
    stop();
    return noteTrouble({report.trouble.kind, printable(report.trouble.cause)});
  }
  if (stage_ == Stage::Delivering) {
    status_->cursor = next_cursor_;
    status_->ready = true;
    status_->trouble = {};
    retries_ = {};
  }
  status_->positions = report.positions;
  stage_ = Stage::Idle;
}

void SinkFeed::stop() {
  writer_.reset();
  stage_ = Stage::Stopped;
  looked_at_ = 0;
}

void SinkFeed::start() {
  if (!status_) saved_ = status_ = readStatus(definition);
  status_->origin = sinks::settledOrigin(status_->origin);
  if (status_->origin.empty() || !pg::isPopulated(definition.relation)) return;
  if (!route.problem.empty()) return noteTrouble({Trouble::Kind::Refusal, route.problem});
  encoder_.emplace(definition);
  writer_ = startWriter({route.broker, route.registry, definition.topic(), encoder_->keySchema(),
                         encoder_->valueSchema(), status_->positions});
  stage_ = Stage::Connecting;
  looked_at_ = 0;
}

void SinkFeed::look() {
  const Oid view = definition.relation;
  if (status_->isPaused() || !encoder_->fits(catalog::columnsOf(view))) return stop();
  if (!pg::isPopulated(view)) return;
  if (catalog::requireDeclaration(view).history == 0)
    return noteTrouble(
        {Trouble::Kind::Refusal, "its view has lost kept.history, which kept.repair_sink sets again"});
  if (const auto edition = pg::catalogEdition(); !edition || edition != key_checked_in_) {
    key_is_trusted_ = sinks::containsTrustedKey(view, keyColumnsOf(definition));
    key_checked_in_ = edition;
  }
  const pg::AsRole owner(pg::relationOwner(view), kMessageSettings);
  const pg::UseSnapshot after_lock(pg::call(GetLatestSnapshot));
  Delivery delivery{.whole = status_->positions.empty()};
  next_cursor_ = status_->cursor;
  const auto read = [&] {
    delivery.rows = readChanges(definition, *encoder_, next_cursor_, key_is_trusted_);
  };
  // That error says that the history no longer reaches back to the cursor.
  if (delivery.whole ||
      !pg::tolerate(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, pg::trySubtransaction(read))) {
    delivery.whole = true;
    next_cursor_.clear();
    read();
    feed::flushAll();  // a crash must not take back even an empty view
  }
  if (!delivery.whole && delivery.rows.count() == 0) {
    status_->trouble = {};
    retries_ = {};
    return;
  }
  worth_waiting_until_ = pg::clockNow() + (delivery.whole ? kLongestComparison : kLongestDelivery);
  writer_->order(std::move(delivery));
  stage_ = Stage::Delivering;
}

void SinkFeed::noteTrouble(Trouble trouble) {
  retries_.putOff(trouble);
  looked_at_ = 0;
  had_turn = true;
  if (!status_) return;
  if (trouble != status_->trouble)
    pg::log("sink \"" + definition.name + "\" has failed, and will be tried again: " + trouble.cause);
  status_->trouble = std::move(trouble);
}

}  // namespace kept::kafka
