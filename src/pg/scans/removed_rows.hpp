// PostgreSQL keeps the index entries of the rows that a transaction removes until it ends, so a loop of
// statements would look at each of them again and again. This lets index scans pass over them.
#pragma once

#include <cstdint>

#include "pg/fwd.hpp"
#include "pg/scoped.hpp"

struct HeapTupleHeaderData;
struct PlanState;

namespace kept::pg {

// Whether a version's index entries may be marked dead for all, if this transaction wrote and removed it.
using MayMarkDead = bool (*)(RelationData* heap, const HeapTupleHeaderData* version);

// Within these scopes, no snapshot may be older than one that the transaction used in one of them before.
// They do nothing until it has run many commands.
Scoped<MayMarkDead> passingRemovedRows(MayMarkDead may_mark);

bool isPassingRemovedRows();

// Has the scans of an index, or of those in a started plan, take part. The index stays so, and outside the
// scopes it is scanned as ever. Call them under a guard.
void passRemovedRowsOf(RelationData* index);
void passRemovedRowsIn(PlanState* plan);

// After a rollback of that subtransaction, or with 0 at the transaction's end.
void forgetRemovedRows(std::uint32_t subtransaction) noexcept;

}  // namespace kept::pg
