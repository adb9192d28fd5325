// Inserts rows a page at a time, as COPY does.
#pragma once

#include <vector>

#include "delta/engine.hpp"
#include "pg/error.hpp"
#include "pg/memory.hpp"

struct BulkInsertStateData;

namespace kept::store {

class BulkLoad : boost::noncopyable {
 public:
  explicit BulkLoad(RelationData* relation);
  ~BulkLoad();

  // Copies the row, and answers whether it is time to flush.
  bool add(delta::Row row);
  // Stores the rows that were added, and shows each in its place.
  void flush(FunctionRef<void(TupleTableSlot*)> stored);

 private:
  RelationData* relation_;
  pg::Arena memory_{"pg_kept bulk load"};
  BulkInsertStateData* state_ = nullptr;
  std::vector<TupleTableSlot*> slots_;
  std::size_t rows_ = 0;
  std::size_t bytes_ = 0;
  pg::Unwinding unwinding_;
};

TupleTableSlot* fillSlot(TupleTableSlot* slot, delta::Row row);  // to be guarded

// Until the relation is next invalidated, inserts leave room in its pages, unless it has a fillfactor.
void leaveRoomForUpdates(RelationData* relation);

}  // namespace kept::store
