// All that is known of a declared key: what analysis says now, its indexes, and what was recorded
// in the system table kept.key_ledger when it was last reviewed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/declaration/declaration.hpp"
#include "catalog/key_index.hpp"
#include "query/analysis.hpp"

namespace kept::view {

struct KeyRecord {
  std::string derivation{};  // of the last proof, which a lost key remembers
  std::string premises{};
  std::optional<Timestamp> since{};  // these three are set while the key is not trusted
  std::string reason{};
  std::string version{};
  bool relied_on = false;  // a transaction from before the loss may still hold a plan that trusts it

  bool operator==(const KeyRecord&) const = default;
};

struct KeyState {
  catalog::DeclaredKey key{};
  bool enforced = false;
  std::optional<query::ProvedKey> proof{};
  std::vector<catalog::KeyIndex> indexes{};
  KeyRecord record{};

  [[nodiscard]] bool deservesTrust() const { return proof || enforced; }
  [[nodiscard]] bool trusted() const { return !indexes.empty() && indexes.front().unique; }
  // The record that the key should have while it is trusted, and while it is not.
  [[nodiscard]] KeyRecord trustedRecord() const;
  [[nodiscard]] KeyRecord lostRecord() const;
};

// Locks the view and all that it reads. Empty for a relation with no declared key.
std::vector<KeyState> inspectKeys(Oid view);

// With no proofs and no indexes, and so with no lock.
std::vector<KeyState> recordedKeys(Oid view);

// Writers hold ShareUpdateExclusiveLock on the view, or a stronger lock.
void recordKeys(Oid view, const std::vector<KeyState>& keys);
void eraseKeyRecords(Oid view);

}  // namespace kept::view
