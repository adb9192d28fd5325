// The relations that hold operators' outputs. Each is a materialized view in pg_catalog that depends
// internally on its view: so it is in no dump and no publication, and goes when the view goes.
//
// Its columns are those of its StateLayout, then the hash of the row's group, the hash of the row, and any
// running totals or rest of a run. It has a btree that starts with the first of those.
#pragma once

#include <set>
#include <vector>

#include "row/row_format.hpp"

namespace kept::store {

inline constexpr std::size_t kHiddenColumns = 3;

// A test that reads no catalog. Only a superuser can put another materialized view where the states are.
bool mayBeState(const RelationData* relation);
int groupHashPosition(const RelationData* state);  // the row's hash comes next

// The first number of those that a view has only within a transaction, for its next query.
inline constexpr int kSpareStates = 1'000'000;

// None after pg_upgrade.
std::vector<Oid> statesOf(Oid view, int first = 0);

Oid createState(Oid view, int number, const ColumnTypes& types, bool has_many_bytes);
struct IndexColumn {
  std::size_t position;
  bool descending = false;
  bool nulls_first = false;
  bool is_span = false;
};
void addStateIndex(Oid state, const char* label, const char* method, const std::vector<IndexColumn>& columns);

// A state and the indexes that its rules use directly. Those that it lacks are InvalidOid.
struct StateRelations {
  Oid state = 0;
  Oid by_hash = 0;  // of the row, and before it of its group unless the state has an order
  Oid by_order = 0;
  [[nodiscard]] Oid byGroup() const { return by_order != 0 ? by_order : by_hash; }
};
StateRelations relationsOf(Oid state);

// A few numbers that stay with a view's states, for its next program.
void noteWithStates(Oid view, int first, const std::set<std::uint64_t>& notes);
std::set<std::uint64_t> notesWithStates(Oid view);
// Lets joins find the state's rows by these columns, which all fit in a btree, or by one that has a hash.
void addProbeIndex(Oid state, const std::vector<std::size_t>& columns);
// Autovacuum gives way only after deadlock_timeout, which is better spent before other locks are taken.
// No lock is kept, since a recompute must be able to empty the states.
void dislodgeVacuum(Oid view);
void dropStates(Oid view, int first = 0);
void moveStates(Oid from, int first, Oid to);  // in place of those that it has

// Whether the relation is a system table or a view's state, which only the extension may write.
bool isInternalRelation(Oid relation);

}  // namespace kept::store
