// A copy of a database has the original's foreign servers, and its sinks would write over the original's
// rows there. So each sink notes the database in which it was started, in a system table, and one that
// writes to another server works only in that database.
//
// A restore has no such note. A template's copy has another OID. A base backup has been started from
// another backup label, or is on another timeline. A copy of the files has other inodes, and a disk's
// snapshot is at another path or on another machine. pg_upgrade alone brings the note to another system,
// and was a trial if that is on another machine, or if the old server ever runs beside the new one.
#pragma once

#include <string>
#include <string_view>

namespace kept::sinks {

extern bool resume_sinks;

std::string presentOrigin();

// Whether this database is that one, or has taken its place.
bool continuesOrigin(std::string_view origin);
// The note to store in that one's place, or none for a copy. What tells a successor from a copy does not last
// through a restart.
std::string settledOrigin(std::string_view origin);

}  // namespace kept::sinks
