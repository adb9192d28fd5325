#include "sinks/origin.hpp"

#include <filesystem>
#include <fstream>
#include <iterator>

#include "pg/names.hpp"
#include "row/packer.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/xlogrecovery.h"
#include "fcntl.h"
#include "sys/stat.h"
#include "unistd.h"
}

namespace kept::sinks {

bool resume_sinks = false;

namespace {

struct Origin {
  std::uint64_t system = 0;
  Oid database = 0;
  TimeLineID timeline = 0;
  std::uint64_t backup = 0;  // a hash of the label that the server was started from, if it has one
  std::uint64_t files = 0;
  std::uint64_t machine = 0;
  std::string folder{};
};

std::uint64_t hashOfFile(const char* path) {
  std::ifstream file(path);
  return file ? hashOf(std::string(std::istreambuf_iterator<char>(file), {})) : 0;
}

// No program can copy a folder's inode or its birth time. Its device may change with any reboot.
std::uint64_t identityOfFiles() {
#ifdef STATX_BTIME
  if (struct statx born{}; statx(AT_FDCWD, "global", 0, STATX_INO | STATX_BTIME, &born) == 0)
    return hashOf((Packer() << born.stx_ino << born.stx_btime.tv_sec << born.stx_btime.tv_nsec).bytes());
#endif
  struct stat folder {};
  return stat("global", &folder) == 0 ? folder.st_ino : 0;
}

std::uint64_t identityOfMachine() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return hashOf((Packer() << std::string_view(host) << hashOfFile("/etc/machine-id")).bytes());
}

// Taken as the library is loaded, so that all processes agree even if the host is renamed under them.
const std::uint64_t machine_at_start = identityOfMachine();

// pg_upgrade takes only a server that was shut down, which leaves no such file.
bool hasBeenStarted(const std::filesystem::path& folder) {
  std::error_code none;
  return std::filesystem::exists(folder / "postmaster.pid", none);
}

Origin here() {
  static const std::uint64_t backup = hashOfFile(BACKUP_LABEL_OLD);
  static const std::uint64_t files = identityOfFiles();
  static const std::string folder = std::filesystem::current_path();
  // pg_upgrade gives functions new OIDs, even between two clusters that were copied from one initdb.
  const std::uint64_t system = GetSystemIdentifier() + pg::extensionFunction("row_hash");
  return {system, MyDatabaseId, GetWALInsertionTimeLine(), backup, files, machine_at_start, folder};
}

}  // namespace

std::string presentOrigin() {
  const auto [system, database, timeline, backup, files, machine, folder] = here();
  return (Packer() << system << database << timeline << backup << files << machine << folder).bytes();
}

bool continuesOrigin(std::string_view origin) {
  Origin noted;
  Unpacker(origin) >> noted.system >> noted.database >> noted.timeline >> noted.backup >> noted.files >>
      noted.machine >> noted.folder;
  if (noted.database != MyDatabaseId) return false;
  if (RecoveryInProgress()) return true;  // a standby writes nothing, and reports on its primary
  const Origin present = here();
  const bool moved = noted.folder != present.folder;
  if (noted.system != present.system)
    return noted.machine == present.machine ? !moved || !hasBeenStarted(noted.folder) : resume_sinks;
  if (noted.timeline != present.timeline) return resume_sinks && PromoteIsTriggered();
  if (noted.files != present.files || (present.backup != 0 && noted.backup != present.backup)) return false;
  return (noted.machine == present.machine && !moved) || resume_sinks;  // a failover can take the disk along
}

}  // namespace kept::sinks
