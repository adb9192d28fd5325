// One view's entries in the system table kept.history_log. They are written in the transaction that writes
// the view's rows, so every snapshot sees the entries of exactly the rows that it sees.
//
// Invariant: a populated view with kept.history has an entry, and any other view has none.
#pragma once

#include "history/cursor.hpp"
#include "row/row_bag.hpp"
#include "store/table.hpp"

namespace kept::history {

// Stands for the types of a view's columns when an entry was written.
struct Shape {
  std::size_t width = 0;
  std::uint64_t hash = 0;

  static Shape of(const ColumnTypes& types);
  [[nodiscard]] bool isPrefixOf(const ColumnTypes& types) const;  // the view may have gained columns since
};

struct Entry : Point {
  enum class Kind : char {
    Rows = 'r',  // a change, or a part of a large one
    Tick = 't',  // no change: it starts a history, or shows that its snapshot's transactions had ended
    Gap = 'g',   // it had rows, which are trimmed with those of all the entries that it implies
  };

  Kind kind = Kind::Tick;
  Shape shape{};
  RowId id{};
  Datum rows = 0;  // only while the entry is being visited

  // Columns that the view has gained since are null.
  void addRowsTo(RowBag& bag, Weight sign) const;
};

bool hasLog();  // not before the extension's update, or while it is dropped

void appendRows(Oid view, RowBag& change);
void appendTick(Oid view, const Shape& shape);
void eraseLog(Oid view);

// The lowest view after this one that has an entry, or InvalidOid.
Oid nextViewWithLog(Oid after);

// Only one transaction at a time removes a view's entries. Its snapshot must be taken after this.
bool tryLockToTrim(Oid view);

// Reads by the active snapshot.
class Log {
 public:
  using Visitor = FunctionRef<bool(const Entry&)>;  // answers whether to go on

  explicit Log(Oid view);

  void forEach(Visitor visit);  // in the order of their stamps
  void forEachUnseen(const Cursor& cursor, FunctionRef<void(const Entry&)> visit);
  std::optional<Entry> last();
  std::optional<Entry> find(const Stamp& stamp);
  Cursor end();  // which sees every entry

  void erase(const Entry& entry);
  void turnIntoGap(const Entry& entry);

 private:
  void scan(store::Bounds bounds, bool backward, Visitor visit);

  Oid view_;
  store::Table table_;
  Oid index_;
};

}  // namespace kept::history
