#include "history/log.hpp"

#include "catalog/tables/system_table.hpp"
#include "feed/wal/position.hpp"

#include "pg/postgres.hpp"

namespace kept::history {
namespace {

using Test = store::Bound::Test;

constexpr const char* kLog = "history_log";
enum LogColumn { kView, kXid, kPosition, kWritten, kKind, kWidth, kTypes, kSnapshot, kRows };

constexpr std::size_t kBytesPerEntry = std::size_t{256} << 10U;

void insertEntry(Oid view, const Entry& entry, const std::string& rows = "") {
  const pg::Arena memory("pg_kept history");
  const pg::InContext in_memory(memory);
  Packer snapshot;
  snapshot << entry.snapshot;
  catalog::SystemTable(kLog).add(
      {ObjectIdGetDatum(view), UInt64GetDatum(entry.stamp.xid), UInt64GetDatum(entry.stamp.position),
       Int64GetDatum(entry.stamp.written), CharGetDatum(static_cast<char>(entry.kind)),
       Int32GetDatum(static_cast<int>(entry.shape.width)), UInt64GetDatum(entry.shape.hash),
       byteaOf(snapshot.bytes()), byteaOf(rows)});
}

Entry entryIn(Row row, RowId id) {
  const Datum* values = row.values;
  Entry entry;
  entry.stamp = {DatumGetUInt64(values[kXid]), DatumGetUInt64(values[kPosition]),
                 DatumGetInt64(values[kWritten])};
  entry.snapshot = Unpacker(bytesOf(values[kSnapshot])).next<Version>();
  entry.kind = static_cast<Entry::Kind>(DatumGetChar(values[kKind]));
  entry.shape = {static_cast<std::size_t>(DatumGetInt32(values[kWidth])), DatumGetUInt64(values[kTypes])};
  entry.id = id;
  entry.rows = values[kRows];
  return entry;
}

// The writer itself may read on from the entry, so its snapshot must not see more than those reads do.
void append(Oid view, Entry::Kind kind, const Shape& shape, const std::string& rows) {
  Entry entry;
  entry.snapshot =
      Version::of(pg::call(IsolationUsesXactSnapshot() ? GetTransactionSnapshot : GetLatestSnapshot));
  entry.stamp = {currentXid(), feed::insertPosition(), GetCurrentTimestamp()};
  entry.kind = kind;
  entry.shape = shape;
  insertEntry(view, entry, rows);
}

bool lockToRemove(Oid view, bool wait) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, catalog::systemTableOid(kLog), view, 0);
  return pg::call(LockAcquire, &tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

}  // namespace

Shape Shape::of(const ColumnTypes& types) {
  Shape shape{types.size()};
  for (const ColumnType& column : types) shape.hash = combineHashes(shape.hash, column.type);
  return shape;
}

bool Shape::isPrefixOf(const ColumnTypes& types) const {
  return width <= types.size() && of({types.begin(), types.begin() + static_cast<int>(width)}).hash == hash;
}

void Entry::addRowsTo(RowBag& bag, Weight sign) const {
  const ColumnTypes& types = bag.format()->types();
  const RowFormat format({types.begin(), types.begin() + static_cast<int>(shape.width)});
  RowBuffer row(types.size());
  std::ranges::fill(row.nulls, true);
  std::string image;
  Weight weight = 0;
  for (Unpacker packed(bytesOf(rows)); !packed.done();) {
    packed >> weight >> image;
    format.decode(image.data(), row);
    bag.add(row.row(), weight * sign);
  }
}

bool hasLog() { return catalog::hasSystemTable(kLog); }

void appendRows(Oid view, RowBag& change) {
  const RowFormat& format = *change.format();
  Packer rows;
  const auto flush = [&] {
    append(view, Entry::Kind::Rows, Shape::of(format.types()), rows.bytes());
    rows = {};
  };
  std::string image;
  change.forEach([&](Row row, Weight weight) {
    if (rows.bytes().size() >= kBytesPerEntry) flush();
    format.encode(row, image);
    rows << weight << image;
  });
  flush();
}

void appendTick(Oid view, const Shape& shape) { append(view, Entry::Kind::Tick, shape, ""); }

void eraseLog(Oid view) {
  if (!hasLog()) return;
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  if (!Log(view).last()) return;
  lockToRemove(view, true);
  catalog::SystemTable(kLog).erase(view);
}

Oid nextViewWithLog(Oid after) {
  store::Table table(catalog::systemTableOid(kLog), store::WalVisibility::Hidden);
  Oid next = InvalidOid;
  table.scanIndex(pg::validIndexesOf(table.relation()).at(0), {{Test::Greater, ObjectIdGetDatum(after)}},
                  false, [&](Row row, RowId /*id*/) {
                    next = DatumGetObjectId(row.values[kView]);
                    return false;
                  });
  return next;
}

bool tryLockToTrim(Oid view) { return lockToRemove(view, false); }

Log::Log(Oid view)
    : view_(view),
      table_(catalog::systemTableOid(kLog), store::WalVisibility::Hidden),
      index_(pg::validIndexesOf(table_.relation()).at(0)) {}

void Log::scan(store::Bounds bounds, bool backward, Visitor visit) {
  bounds.insert(bounds.begin(), {Test::Equal, ObjectIdGetDatum(view_)});
  pg::Arena memory("pg_kept history");
  table_.scanIndex(index_, bounds, backward, [&](Row row, RowId id) {
    memory.reset();
    const pg::InContext in_memory(memory);
    return visit(entryIn(row, id));
  });
}

void Log::forEach(Visitor visit) { scan({}, false, visit); }

// The transactions that were running are looked up one by one, or one long transaction anywhere in the server
// would have each call read all that was written since it began.
void Log::forEachUnseen(const Cursor& cursor, FunctionRef<void(const Entry&)> visit) {
  const auto visitBefore = [&](FullXid limit, store::Bounds bounds) {
    scan(std::move(bounds), false, [&](const Entry& entry) {
      if (entry.stamp.xid >= limit) return false;
      if (!cursor.sees(entry.stamp)) visit(entry);
      return true;
    });
  };
  constexpr FullXid kNoLimit = INT64_MAX;
  const Version& newest = std::ranges::max_element(cursor.points(), {}, [](const Point& point) {
                            return point.snapshot.xmax;
                          })->snapshot;
  for (const FullXid xid : newest.running) {
    if (!cursor.sees({xid})) visitBefore(kNoLimit, {{Test::Equal, UInt64GetDatum(xid)}});
  }
  FullXid done = newest.xmax - 1;
  for (const Point& point : cursor.points()) {
    const auto [xid, position, written] = point.stamp;
    if (xid > done + 1) visitBefore(xid, {{Test::Greater, UInt64GetDatum(done)}});
    visitBefore(kNoLimit, {{Test::Equal, UInt64GetDatum(xid)}, {Test::Greater, UInt64GetDatum(position)}});
    done = std::max(done, xid);
  }
  visitBefore(kNoLimit, {{Test::Greater, UInt64GetDatum(done)}});
}

std::optional<Entry> Log::last() {
  std::optional<Entry> found;
  scan({}, true, [&](const Entry& entry) {
    found = entry;
    return false;
  });
  return found;
}

std::optional<Entry> Log::find(const Stamp& stamp) {
  std::optional<Entry> found;
  scan({{Test::Equal, UInt64GetDatum(stamp.xid)}, {Test::Equal, UInt64GetDatum(stamp.position)}}, false,
       [&](const Entry& entry) {
         if (entry.stamp.written == stamp.written) found = entry;
         return false;
       });
  return found;
}

Cursor Log::end() {
  Cursor cursor;
  if (const std::optional<Entry> entry = last()) {
    cursor.add(*entry);
    forEachUnseen(Cursor(cursor), [&](const Entry& other) { cursor.add(other); });
  }
  return cursor;
}

void Log::erase(const Entry& entry) { table_.erase(entry.id); }

void Log::turnIntoGap(const Entry& entry) {
  erase(entry);
  Entry gap = entry;
  gap.kind = Entry::Kind::Gap;
  insertEntry(view_, gap);
}

}  // namespace kept::history
