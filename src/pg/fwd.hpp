// PostgreSQL's types by name only, so that headers need not include postgres.h.
#pragma once

#include <boost/core/noncopyable.hpp>
#include <cstdint>

using Oid = unsigned int;
using Datum = std::uintptr_t;

struct ErrorData;
struct FunctionCallInfoBaseData;
struct HeapTupleData;
struct List;
struct MemoryContextData;
struct Node;
struct PlannedStmt;
struct Query;
struct RangeTblEntry;
struct RelationData;
struct ResourceOwnerData;
struct SnapshotData;
struct TupleDescData;
struct Tuplestorestate;
struct TupleTableSlot;
struct Var;

namespace kept {
using Lsn = std::uint64_t;
using FullXid = std::uint64_t;
using Timestamp = std::int64_t;  // microseconds, as TimestampTz
}  // namespace kept
