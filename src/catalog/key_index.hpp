// The indexes of a declared key: the valid btree indexes on exactly its columns, in any order, that
// compare as those columns do. Nothing else marks them, so a dump's or a user's index serves as ours.
#pragma once

#include <vector>

#include "algebra/function_ref.hpp"
#include "catalog/declaration/declaration.hpp"

namespace kept::catalog {

struct KeyIndex {
  Oid oid = 0;
  bool unique = false;
  bool nulls_not_distinct = false;
  bool changed_here = false;  // whether this transaction wrote its catalog row
};

// Unique ones first, then those with the key's order of columns. The view must be locked.
std::vector<KeyIndex> indexesOf(Oid view, const DeclaredKey& key);

// A user's unique index lets nulls repeat, and so may not yet say what the key does.
bool proves(Oid view, const DeclaredKey& key, const KeyIndex& index);

// The view's index for a key. A unique one raises 23505 for duplicates.
void createKeyIndex(Oid view, const DeclaredKey& key, bool unique);
// One that is not unique, for the caller to build.
Oid defineUnbuiltKeyIndex(Oid view, const DeclaredKey& key);

// Drops the indexes that createKeyIndex made for a key, and leaves the user's own.
void dropKeyIndexes(Oid view, const DeclaredKey& key);

// With `hide_from_older`, the planner ignores the index under any snapshot that might be older than
// this transaction, on standbys too, as such a snapshot could still see duplicates.
void markUnique(Oid view, const DeclaredKey& key, Oid index, bool hide_from_older);
void markNotUnique(Oid view, Oid index);  // and its invalid copies
void hideFromOlderSnapshots(Oid view, Oid index);

// A key that two of the latest rows share, as in "(a, b)=(1, 2)"; empty if the user may not see it.
// Nulls count as equal. The caller keeps writers out.
std::optional<std::string> findDuplicate(Oid view, Oid index);
// The values of such keys under the active snapshot, in the index's order, while `visit` answers true.
void forEachDuplicate(Oid view, Oid index, FunctionRef<bool(Datum* values, bool* nulls)> visit);

}  // namespace kept::catalog
