#include "sinks/origin.hpp"

#include <fstream>
#include <iterator>

#include "row/packer.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/xlogrecovery.h"
}

namespace kept::sinks {

bool resume_after_promotion = false;

namespace {

struct Origin {
  std::uint64_t system = 0;
  Oid database = 0;
  TimeLineID timeline = 0;
  std::uint64_t backup = 0;  // a hash of the label that the server was started from, if it has one
};

std::uint64_t hashOfBackupLabel() {
  std::ifstream label(BACKUP_LABEL_OLD);
  return label ? hashOf(std::string(std::istreambuf_iterator<char>(label), {})) : 0;
}

Origin here() {
  static const std::uint64_t backup = hashOfBackupLabel();
  return {GetSystemIdentifier(), MyDatabaseId, GetWALInsertionTimeLine(), backup};
}

}  // namespace

std::string presentOrigin() {
  const Origin origin = here();
  return (Packer() << origin.system << origin.database << origin.timeline << origin.backup).bytes();
}

bool continuesOrigin(std::string_view origin) {
  Origin noted;
  Unpacker(origin) >> noted.system >> noted.database >> noted.timeline >> noted.backup;
  if (noted.database != MyDatabaseId) return false;
  if (RecoveryInProgress()) return true;  // a standby writes nothing, and reports on its primary
  const Origin present = here();
  if (noted.system != present.system) return true;
  if (noted.timeline != present.timeline) return resume_after_promotion && PromoteIsTriggered();
  return present.backup == 0 || noted.backup == present.backup;
}

}  // namespace kept::sinks
