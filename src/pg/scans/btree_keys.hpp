// The keys of a btree's scan.
#pragma once

#include "pg/postgres.hpp"

namespace kept::pg {

// Compares an index's column, which counts from 0, with a value of its own type. Call it under a guard.
inline void setBtreeKey(ScanKey key, Relation index, int column, std::int16_t strategy, Datum value) {
  const Oid type = index->rd_opcintype[column];
  ScanKeyEntryInitialize(
      key, 0, static_cast<AttrNumber>(column + 1), strategy, InvalidOid, index->rd_indcollation[column],
      get_opcode(get_opfamily_member(index->rd_opfamily[column], type, type, strategy)), value);
}

}  // namespace kept::pg
