#include "sinks/backlog.hpp"

#include "catalog/declaration/bindings.hpp"
#include "catalog/families.hpp"
#include "catalog/tables/ledger.hpp"
#include "row/packer.hpp"
#include "sinks/origin.hpp"
#include "store/table.hpp"

#include "pg/postgres.hpp"

namespace kept::sinks {
namespace {

constexpr const char* kQueue = "sink_queue";
constexpr const char* kMarks = "sink_ledger";
constexpr const char* kOrigins = "sink_origins";
constexpr std::size_t kEntryBytes = 64 * 1024;

// One sink's entries in either ledger, whose columns are the view, the sink's name and a value.
// catalog::Ledger would not do: the queue must be read under the same snapshot as the view.
class Entries {
 public:
  using Visitor = FunctionRef<bool(std::optional<std::string_view> value, RowId)>;

  Entries(const char* ledger, Oid view, std::string sink)
      : table_(catalog::ledgerOid(ledger), store::WalVisibility::Hidden),
        view_(view),
        sink_(std::move(sink)) {}

  void add(std::optional<std::string_view> value) {
    const Datum bytes = value ? byteaOf(*value) : 0;
    const Datum values[] = {view_, catalog::textDatum(sink_), bytes};
    const bool nulls[] = {false, false, !value};
    table_.insert({values, nulls});
    if (value) pfree(DatumGetPointer(bytes));
    pg::call(CommandCounterIncrement);
  }

  void forEach(Visitor visit) {
    const bool null = false;
    table_.lookup(pg::validIndexesOf(table_.relation()).at(0), {&view_, &null}, 1, [&](Row row, RowId id) {
      if (sink_ != kEverySink && catalog::textOf(row.values[1]) != sink_) return true;
      if (row.nulls[2]) return visit(std::nullopt, id);
      bool more = true;
      ValueFormat(BYTEAOID).withBytes(row.values[2],
                                      [&](std::string_view bytes) { more = visit(bytes, id); });
      return more;
    });
  }

  void take(FunctionRef<void(std::optional<std::string_view>)> receive) {
    forEach([&](std::optional<std::string_view> value, RowId id) {
      receive(value);
      table_.erase(id);
      return true;
    });
    pg::call(CommandCounterIncrement);
  }

 private:
  store::Table table_;
  Datum view_;
  std::string sink_;
};

// With the view or the target, the extension itself may be on its way out.
void eraseAll(const char* name, Oid view, const std::string& sink) {
  const Oid ledger = catalog::ledgerOid(name);
  if (!OidIsValid(ledger) || pg::validIndexesOf(pg::OpenRelation(ledger, AccessShareLock).get()).empty())
    return;
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  Entries(name, view, sink).take([](std::optional<std::string_view> /*value*/) {});
}

// An entry of the queue is a run of row images, each after its length.
void addImages(std::string_view entry, const Rows& into) {
  std::vector<std::uint64_t> words(entry.size() / sizeof(std::uint64_t));
  std::memcpy(words.data(), entry.data(), words.size() * sizeof(std::uint64_t));
  RowBuffer row(into.format->width());
  for (std::size_t at = 0; at < words.size(); at += 1 + words[at] / sizeof(std::uint64_t)) {
    into.format->decode(reinterpret_cast<const char*>(words.data() + at + 1), row);
    into.bag->add(row.row(), -1);
  }
}

}  // namespace

void queueKeys(const Sink& sink, RowBag& change) {
  const RowFormat format(sink.from);
  Entries queue(kQueue, sink.view, sink.name);
  RowBuffer key(format.width());
  std::ranges::fill(key.nulls, true);
  std::string image;
  std::string entry;
  change.forEach([&](Row row, Weight /*weight*/) {
    for (const std::size_t column : sink.key) key.set(column, row.values[column], row.nulls[column]);
    format.encode(key.row(), image);
    const std::uint64_t length = image.size();
    entry.append(reinterpret_cast<const char*>(&length), sizeof length).append(image);
    if (entry.size() >= kEntryBytes) queue.add(std::exchange(entry, ""));
  });
  if (!entry.empty()) queue.add(entry);
}

void queueEverything(Oid view, const std::string& sink) { Entries(kQueue, view, sink).add(std::nullopt); }

bool hasQueued(Oid view, const std::string& sink) {
  bool found = false;
  Entries(kQueue, view, sink).forEach([&](std::optional<std::string_view> /*value*/, RowId /*id*/) {
    return !(found = true);
  });
  return found;
}

Queued takeQueued(const Sink& sink) {
  Queued queued{Rows(sink.from)};
  Entries(kQueue, sink.view, sink.name).take([&](std::optional<std::string_view> entry) {
    if (entry) addImages(*entry, queued.keys);
    queued.everything = queued.everything || !entry;
  });
  return queued;
}

void eraseQueued(Oid view, const std::string& sink) { eraseAll(kQueue, view, sink); }

std::optional<Mark> markOf(Oid view, const catalog::DeclaredSink& sink) {
  if (isAway(view, sink)) return Mark{.held = true};
  std::optional<Mark> mark;
  for (const catalog::LedgerRow& row : catalog::Ledger(kMarks).find(view)) {
    if (catalog::textOf(row[1]) == sink.name && (!mark || mark->error.empty()))
      mark = Mark{catalog::textOf(row[2]), !row[2]};
  }
  return mark;
}

bool isHeld(Oid view, const catalog::DeclaredSink& sink) { return markOf(view, sink).value_or(Mark{}).held; }

void addMark(Oid view, const std::string& sink, const Mark& mark) {
  Entries(kMarks, view, sink).add(mark.held ? std::nullopt : std::optional<std::string_view>(mark.error));
}

void eraseMarks(Oid view, const std::string& sink) { eraseAll(kMarks, view, sink); }

std::optional<std::string> originOf(Oid view, const std::string& sink) {
  for (const catalog::LedgerRow& row : catalog::Ledger(kOrigins).find(view)) {
    if (catalog::textOf(row[1]) == sink) return std::string(bytesOf(row[2].value_or(0)));
  }
  return std::nullopt;
}

bool isAway(Oid view, const catalog::DeclaredSink& sink) {
  const Oid target = catalog::boundRelation(sink.target);
  const auto is_foreign = [](Oid table) { return pg::call(get_rel_relkind, table) == RELKIND_FOREIGN_TABLE; };
  if (!OidIsValid(target) || std::ranges::none_of(catalog::familyOf(target, NoLock), is_foreign))
    return false;
  const std::optional<std::string> origin = originOf(view, sink.name);
  return !origin || !continuesOrigin(*origin);
}

void makeOrigin(Oid view, const std::string& sink) {
  eraseOrigin(view, sink);
  Entries(kOrigins, view, sink).add(presentOrigin());
}

void eraseOrigin(Oid view, const std::string& sink) { eraseAll(kOrigins, view, sink); }

}  // namespace kept::sinks
