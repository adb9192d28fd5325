// A library for tests that sets a server's clock, for PostgreSQL and pg_kept alike. The file `clock_offset`
// in the data directory holds the microseconds to add. Every process maps it, so a change is seen at once,
// and it can be made while the server is down.
#include <fcntl.h>
#include <sys/time.h>

#include <cstdint>

#include "redirect.hpp"

extern "C" {
#include "postgres.h"
// postgres.h comes first.
#include "fmgr.h"

PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init();
}

namespace {

const volatile std::int64_t* offset = nullptr;

int shiftedTime(timeval* time, void* /*zone*/) {
  constexpr std::int64_t kSecond = 1'000'000;
  gettimeofday(time, nullptr);
  const std::int64_t now = time->tv_sec * kSecond + time->tv_usec + *offset;
  *time = {now / kSecond, now % kSecond};
  return 0;
}

int redirectCalls(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  if (*object->dlpi_name == '\0') redirect(*object, "gettimeofday", reinterpret_cast<void*>(shiftedTime));
  return 0;
}

}  // namespace

void _PG_init() {
  const int file = open("clock_offset", O_RDONLY);
  void* mapped = mmap(nullptr, sizeof(*offset), PROT_READ, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) std::abort();
  close(file);
  offset = static_cast<std::int64_t*>(mapped);
  dl_iterate_phdr(redirectCalls, nullptr);
}
