// Scans of a table's btrees under the active snapshot. Each is used again, since to begin one takes longer
// than to find a row.
#pragma once

#include <boost/container/small_vector.hpp>
#include <deque>

#include "pg/error.hpp"
#include "pg/memory.hpp"

struct IndexScanDescData;
struct ScanKeyData;

namespace kept::store {

// What a scan asks of one column of a btree.
struct Bound {
  enum class Test { Equal, Less, Greater, Null, NotNull } test;
  Datum value = 0;

  static Bound equalTo(Datum value, bool null) { return {null ? Test::Null : Test::Equal, value}; }
};
using Bounds = boost::container::small_vector<Bound, 8>;

class IndexScans : boost::noncopyable {
 public:
  IndexScans(RelationData* table, const pg::Arena& memory) : table_(table), memory_(memory) {}

  // Answers whether `visit`, which may scan in turn, saw all of the rows.
  bool scan(Oid index, const Bounds& bounds, bool backward, FunctionRef<bool(TupleTableSlot*)> visit);
  void endAll();  // to be guarded

 private:
  struct Scan {
    RelationData* index = nullptr;
    boost::container::small_vector<Bound::Test, 8> tests{};
    ScanKeyData* keys = nullptr;
    TupleTableSlot* slot = nullptr;
    IndexScanDescData* descriptor = nullptr;
    bool busy = false;
  };

  Scan& idleScan(Oid index, const Bounds& bounds);

  RelationData* table_;
  const pg::Arena& memory_;
  std::deque<Scan> scans_;
};

}  // namespace kept::store
