// Reads and writes a view's or a state's rows through the table access method, below SQL, which
// refuses to change a materialized view. Reads go by the active snapshot.
#pragma once

#include <optional>
#include <vector>

#include "pg/handles.hpp"
#include "pg/memory.hpp"
#include "row/row_format.hpp"
#include "store/index_scans.hpp"
#include "store/state/record_columns.hpp"

struct EState;
struct ResultRelInfo;

namespace kept::store {

// Whether the feed tells other views of the writes.
enum class WalVisibility {
  Hidden,  // decoding drops them at once
  Logged,  // they are logged with whole old rows
};

// From this size on, a change repays sorting it and writing it in bulk.
inline constexpr std::size_t kManyRows = 1000;

class Table {
 public:
  using Visitor = FunctionRef<bool(Row, RowId)>;  // answers whether to go on

  // A state passes its operator's format, since that may not be the stored one.
  Table(Oid relation, WalVisibility visibility, const RowFormat* format = nullptr);
  ~Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  [[nodiscard]] RelationData* relation() const { return relation_.get(); }
  [[nodiscard]] bool neverWritten() const;

  void insert(Row row);
  // The same for all rows that `produce` passes to its argument. It may meanwhile look up and change the rows
  // that were there before. Unless the rows are known to be few, no written pages are noted.
  using Insert = FunctionRef<void(Row)>;
  void load(std::optional<std::size_t> expected_rows, FunctionRef<void(Insert)> produce);
  void update(RowId id, Row row);
  void eraseAll();
  void erase(RowId id);

  void scan(Visitor visit);
  // The rows whose leading columns in a btree index equal `key`. A null finds nulls. An empty key finds all
  // rows, and needs no index.
  void lookup(Oid index, Row key, int key_columns, Visitor visit);

  // The rows whose leading columns are within the bounds, in the index's order. Answers whether `visit`,
  // which may scan in turn, saw them all.
  bool scanIndex(Oid index, const Bounds& bounds, bool backward, Visitor visit);

 private:
  class Writing;
  Row storedForm(Row row);
  bool show(TupleTableSlot* slot, Visitor visit);

  pg::Arena memory_;
  pg::OpenRelation relation_;
  WalVisibility visibility_;
  std::unique_ptr<RecordColumns> records_;
  EState* executor_ = nullptr;
  ResultRelInfo* target_ = nullptr;
  TupleTableSlot* written_ = nullptr;
  TupleTableSlot* found_ = nullptr;
  IndexScans scans_;
  pg::Unwinding unwinding_;
};

// A change that removes a row which is not there. Rebuilding the view repairs whatever caused it.
[[noreturn]] void raiseMissingRow(Oid relation);

void requireNotNull(const RelationData* view, Row row);  // as every write does
[[noreturn]] void raiseNull(Oid view, const std::string& column);

}  // namespace kept::store
