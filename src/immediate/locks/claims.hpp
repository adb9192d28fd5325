// A claim keeps other writers off one group of a state until the transaction ends.
#pragma once

#include <vector>

#include "pg/fwd.hpp"

struct HeapTupleHeaderData;

namespace kept::immediate {

// The hashes of groups, which are claimed in ascending order.
class GroupSet {
 public:
  void add(std::int64_t hash);
  const std::vector<std::int64_t>& sorted();

 private:
  std::vector<std::int64_t> hashes_;
  std::size_t distinct_ = 0;  // when they were last sorted
};

enum class Trace {
  Follows,  // the caller goes on to write a row in each group
  Needed,
};

// Waits for those who have claimed any of the groups. Under a transaction's own snapshot it raises 40001
// if one was changed since. Only a snapshot that is taken afterwards is fit to read them.
void claim(Oid state, Oid hash_index, GroupSet& groups, Trace trace);

// Whether a row is a state's, and no trace of a claim, which others must find even when it is deleted.
bool isOrdinaryStateRow(RelationData* heap, const HeapTupleHeaderData* version);

// Raises 40001 if a transaction that the transaction's snapshot does not see has written the view.
void requireUnchangedRows(Oid view);
[[noreturn]] void raiseConflict();

// At the end of a transaction.
void forgetClaims() noexcept;

}  // namespace kept::immediate
