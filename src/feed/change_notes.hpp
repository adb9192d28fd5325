// What the feed says of the sources of 'manual' views: for each table, enough to tell whether a given
// version sees every transaction that has written it. No row is kept, so none need be logged.
#pragma once

#include <map>
#include <optional>

#include "catalog/tables/records.hpp"
#include "row/version.hpp"

namespace kept::feed {

inline constexpr const char* kChangeTable = "change_ledger";

struct ChangeNote {
  struct Write {
    FullXid xid;
    Lsn last_change;
  };

  std::int64_t epoch = 0;  // of the slot that it was taken from
  Version floor{};         // nothing is known of the writes that this sees
  // Of the rows at the floor. A view is filled before the feed follows its sources, and this closes the gap.
  std::optional<std::uint64_t> fingerprint{};
  // Transactions become visible one after another, so a version that sees the latest batch's writers sees
  // all earlier ones. The version's own writer is the exception, and for that the batch before is kept.
  std::vector<Write> latest{};
  std::vector<Write> earlier{};
  Timestamp changed_at = 0;

  // The writers that `batch` is the first to see.
  void add(std::vector<Write> writes, const Version& batch);
  // Whether the table is as it was at a version, at which it had these rows.
  [[nodiscard]] bool unchangedSince(const Version& version, std::optional<std::uint64_t> rows) const;

  [[nodiscard]] std::string packed() const;
  static ChangeNote from(std::string_view bytes);
};

using ChangeNotes = std::map<Oid, ChangeNote>;

// Those of the default worker's present slot. They are complete for a version if awaitNotes has since
// answered Current.
ChangeNotes readChangeNotes();

// Whether this server could have a feed.
bool feedIsPossible();

enum class NotesAre { Current, Unavailable, Late, BlockedByCaller };
// Waits until the notes cover all that was committed before the call. The timeouts are in microseconds,
// and the second applies while the worker has no slot yet.
NotesAre awaitNotes(std::int64_t timeout, std::int64_t slot_timeout);

// A hash of which row versions the active snapshot sees in a table. It reads no column.
std::uint64_t fingerprintOf(Oid table);

}  // namespace kept::feed
