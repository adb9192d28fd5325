#include "sinks/backlog.hpp"

#include "catalog/declaration/bindings.hpp"
#include "catalog/families.hpp"
#include "catalog/tables/system_table.hpp"
#include "row/packer.hpp"
#include "sinks/origin.hpp"

#include "pg/postgres.hpp"

namespace kept::sinks {
namespace {

constexpr const char* kQueue = "sink_queue";
constexpr const char* kMarks = "sink_ledger";
constexpr const char* kOrigins = "sink_origins";
constexpr std::size_t kEntryBytes = 64 * 1024;

using Entry = catalog::SystemTable::Entry;

// The columns of each of these tables are the view, the sink's name and a value.
void addEntry(const char* table, Oid view, const std::string& sink, std::optional<std::string_view> value) {
  const auto bytes = value ? std::optional(byteaOf(*value)) : std::nullopt;
  catalog::SystemTable(table).add({view, catalog::textDatum(sink), bytes});
  if (bytes) pfree(DatumGetPointer(*bytes));
}

void forEachEntry(const catalog::SystemTable& table, Oid view, const std::string& sink,
                  FunctionRef<void(const Entry&)> visit) {
  table.scan({view}, [&](const Entry& entry) {
    if (sink == kEverySink || entry.bytes(1) == sink) visit(entry);
  });
}

// With the view or the target, the extension itself may be on its way out.
void eraseAll(const char* table, Oid view, const std::string& sink) {
  if (!catalog::hasSystemTable(table)) return;
  forEachEntry(catalog::SystemTable(table), view, sink, [](const Entry& entry) { entry.erase(); });
  pg::call(CommandCounterIncrement);
}

}  // namespace

void queueKeys(const Sink& sink, RowBag& change) {
  const RowFormat format(sink.from);

  RowBuffer key(format.width());
  std::ranges::fill(key.nulls, true);
  std::string image;
  Packer entry;
  change.forEach([&](Row row, Weight /*weight*/) {
    for (const std::size_t column : sink.key) key.set(column, row.values[column], row.nulls[column]);
    format.encode(key.row(), image);
    if ((entry << image).bytes().size() >= kEntryBytes)
      addEntry(kQueue, sink.view, sink.name, std::exchange(entry, {}).bytes());
  });
  if (!entry.bytes().empty()) addEntry(kQueue, sink.view, sink.name, entry.bytes());
}

void queueEverything(Oid view, const std::string& sink) { addEntry(kQueue, view, sink, std::nullopt); }

bool hasQueued(Oid view, const std::string& sink) {
  bool found = false;
  forEachEntry(catalog::SystemTable(kQueue, GetActiveSnapshot()), view, sink,
               [&](const Entry& /*entry*/) { found = true; });
  return found;
}

Queued takeQueued(const Sink& sink) {
  Queued queued{Rows(sink.from)};
  RowBuffer key(sink.from.size());
  const catalog::SystemTable queue(kQueue, GetActiveSnapshot());
  forEachEntry(queue, sink.view, sink.name, [&](const Entry& entry) {
    const std::string images = entry.bytes(2).value_or("");
    queued.everything = queued.everything || images.empty();
    for (Unpacker rest(images); !rest.done();) {
      const auto image = rest.next<std::string>();
      queued.keys.format->decode(image.data(), key);
      queued.keys.bag->add(key.row(), -1);
    }
    entry.erase();
  });
  pg::call(CommandCounterIncrement);
  return queued;
}

void eraseQueued(Oid view, const std::string& sink) { eraseAll(kQueue, view, sink); }

std::optional<Mark> markOf(Oid view, const catalog::DeclaredSink& sink) {
  if (isAway(view, sink)) return Mark{.held = true};
  std::optional<Mark> mark;
  forEachEntry(catalog::SystemTable(kMarks), view, sink.name, [&](const Entry& entry) {
    if (!mark || mark->error.empty()) mark = Mark{entry.bytes(2).value_or(""), !entry[2]};
  });
  return mark;
}

bool isHeld(Oid view, const catalog::DeclaredSink& sink) { return markOf(view, sink).value_or(Mark{}).held; }

void addMark(Oid view, const std::string& sink, const Mark& mark) {
  addEntry(kMarks, view, sink, mark.held ? std::nullopt : std::optional<std::string_view>(mark.error));
}

void lockMarks(Oid view, int mode) { pg::call(LockDatabaseObject, RelationRelationId, view, 1, mode); }

void eraseMarks(Oid view, const std::string& sink) { eraseAll(kMarks, view, sink); }

std::string originOf(Oid view, const std::string& sink) {
  std::string origin;
  forEachEntry(catalog::SystemTable(kOrigins), view, sink,
               [&](const Entry& entry) { origin = entry.bytes(2).value_or(""); });
  return origin;
}

bool isAway(Oid view, const catalog::DeclaredSink& sink) {
  const Oid target = catalog::boundRelation(sink.target);
  const auto is_foreign = [](Oid table) { return pg::call(get_rel_relkind, table) == RELKIND_FOREIGN_TABLE; };
  if (!OidIsValid(target) || std::ranges::none_of(catalog::familyOf(target, NoLock), is_foreign))
    return false;
  return !continuesOrigin(originOf(view, sink.name));
}

void setOrigin(Oid view, const std::string& sink, const std::string& origin) {
  eraseAll(kOrigins, view, sink);
  if (!origin.empty()) addEntry(kOrigins, view, sink, origin);
}

}  // namespace kept::sinks
