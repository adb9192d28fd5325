// One committed state of the database: an MVCC snapshot that can be stored. Commit LSNs could not
// stand for it, since transactions become visible in another order than they are logged.
#pragma once

#include <memory>
#include <vector>

#include "pg/fwd.hpp"
#include "row/packer.hpp"

namespace kept {

struct Version {
  FullXid xmin = 0;
  FullXid xmax = 0;
  std::vector<FullXid> running{};  // ascending
  // The transaction that stored this version. Its writes count only if they were logged before `split`.
  FullXid writer = 0;
  Lsn split = 0;

  static Version of(const SnapshotData* snapshot);

  // Whether all that a committed transaction wrote is in this version.
  [[nodiscard]] bool sees(FullXid xid) const;
  [[nodiscard]] bool sees(FullXid xid, Lsn change) const {
    return xid == writer ? change < split : sees(xid);
  }
  // Whether all that is in the other version is in this one.
  [[nodiscard]] bool includes(const Version& other) const;

  // Makes this transaction the writer. Only what it passes on in memory counts as written before.
  void signAsBatch();
  // With all that its writer, which has committed, wrote.
  [[nodiscard]] Version afterWriter() const;

  // A snapshot that sees this version and all of its writer's rows. The caller must have held an
  // older one since before the version was taken.
  [[nodiscard]] SnapshotData* snapshot() const;

  [[nodiscard]] std::vector<std::int64_t> numbers() const;
  static Version from(const std::vector<std::int64_t>& numbers);
};

using VersionPtr = std::shared_ptr<const Version>;

Packer& operator<<(Packer& record, const Version& version);
Unpacker& operator>>(Unpacker& record, Version& version);

FullXid widen(std::uint32_t xid);
FullXid currentXid();  // assigns one if need be

}  // namespace kept
