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

struct DataFolder {
  std::string path{};
  std::uint64_t files = 0;
};

struct Origin {
  std::uint64_t system = 0;
  Oid database = 0;
  TimeLineID timeline = 0;
  std::uint64_t backup = 0;  // a hash of the label that the server was started from, if it has one
  std::uint64_t machine = 0;
  DataFolder folder{};
  DataFolder upgraded_from{};
};

std::string packed(const Origin& origin) {
  const auto& [system, database, timeline, backup, machine, folder, old] = origin;
  return (Packer() << system << database << timeline << backup << machine << folder.path << folder.files
                   << old.path << old.files)
      .bytes();
}

Origin unpacked(std::string_view bytes) {
  Origin origin;
  auto& [system, database, timeline, backup, machine, folder, old] = origin;
  Unpacker(bytes) >> system >> database >> timeline >> backup >> machine >> folder.path >> folder.files >>
      old.path >> old.files;
  return origin;
}

std::uint64_t hashOfFile(const char* path) {
  std::ifstream file(path);
  return file ? hashOf(std::string(std::istreambuf_iterator<char>(file), {})) : 0;
}

// No program can copy a folder's inode or its birth time. Its device may change with any reboot.
std::uint64_t identityOfFiles(const std::string& data_folder) {
  const std::string path = data_folder + "/global";
#ifdef STATX_BTIME
  if (struct statx born{}; statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &born) == 0)
    return hashOf((Packer() << born.stx_ino << born.stx_btime.tv_sec << born.stx_btime.tv_nsec).bytes());
#endif
  struct stat folder {};
  return stat(path.c_str(), &folder) == 0 ? folder.st_ino : 0;
}

std::uint64_t identityOfMachine() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return hashOf((Packer() << std::string_view(host) << hashOfFile("/etc/machine-id")).bytes());
}

// Taken as the library is loaded, so that all processes agree even if the host is renamed under them.
const std::uint64_t machine_at_start = identityOfMachine();

// pg_upgrade takes only a server that was shut down, which leaves no such file.
bool isRunning(const DataFolder& folder) {
  return !folder.path.empty() && access((folder.path + "/postmaster.pid").c_str(), F_OK) == 0 &&
         identityOfFiles(folder.path) == folder.files;
}

Origin here() {
  static const std::uint64_t backup = hashOfFile(BACKUP_LABEL_OLD);
  static const DataFolder folder{std::filesystem::current_path(), identityOfFiles(".")};
  // pg_upgrade gives functions new OIDs, even between two clusters that were copied from one initdb.
  const std::uint64_t system = GetSystemIdentifier() + pg::extensionFunction("row_hash");
  return {system, MyDatabaseId, GetWALInsertionTimeLine(), backup, machine_at_start, folder};
}

}  // namespace

std::string presentOrigin() { return packed(here()); }

bool continuesOrigin(std::string_view origin) {
  if (origin.empty()) return false;
  const Origin noted = unpacked(origin);
  if (noted.database != MyDatabaseId) return false;
  if (RecoveryInProgress()) return true;  // a standby writes nothing, and reports on its primary
  const Origin present = here();
  const bool same_machine = noted.machine == present.machine;
  if (isRunning(noted.upgraded_from)) return false;
  if (noted.system != present.system) return same_machine ? !isRunning(noted.folder) : resume_sinks;
  if (noted.timeline != present.timeline) return resume_sinks && PromoteIsTriggered();
  if (noted.folder.files != present.folder.files || (present.backup != 0 && noted.backup != present.backup))
    return false;
  // A failover can take the disk along.
  return (same_machine && noted.folder.path == present.folder.path) || resume_sinks;
}

std::string settledOrigin(std::string_view origin) {
  if (!continuesOrigin(origin)) return "";
  const Origin noted = unpacked(origin);
  Origin present = here();
  present.upgraded_from = noted.system != present.system ? noted.folder : noted.upgraded_from;
  return packed(present);
}

}  // namespace kept::sinks
