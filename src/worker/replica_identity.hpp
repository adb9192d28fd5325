// Gives tables REPLICA IDENTITY FULL while a view needs their old rows, and puts back what they had
// afterwards. catalog/former_identity.hpp remembers that.
//
// The change locks the table exclusively, and all its users queue behind a wait for that lock. So
// each wait is short, no other lock is held meanwhile, and attempts become rarer.
#pragma once

#include "pg/hooks/utility.hpp"
#include "worker/view_registry.hpp"

namespace kept::worker {

class ReplicaIdentities {
 public:
  void lookAgain() { settled_ = false; }
  // Outside a transaction. Answers whether it changed a table.
  bool adjust(const ViewRegistry& registry, bool urged);
  [[nodiscard]] bool settled() const { return settled_; }

 private:
  bool settled_ = false;
  Timestamp last_failure_ = 0;
  Timestamp pause_ = 0;
};

// GRANT and REVOKE update a table's catalog row with no lock that would keep them from a worker that is
// changing its identity, and would then fail. This runs such a statement while no worker is.
void runApartFromIdentityChanges(pg::Utility& statement);

// For the transaction that may have renamed an index, as a label knows it by name.
void followIndexRename(Oid index, const std::string& former_name);

// Puts back the identity of each table on which the FULL that pg_kept set would now make replication, or
// updates, fail. For the transaction that has changed a publication, a subscription or such a table.
void yieldToReplication(const std::vector<Oid>& tables);

// After a user's ALTER TABLE ... REPLICA IDENTITY: a FULL that they chose stays when the last view goes.
void respectChosenIdentity(Oid table);

}  // namespace kept::worker
