// What can be told of each view without waiting for anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/declaration.hpp"
#include "maintain/failures.hpp"
#include "maintain/progress.hpp"

namespace kept::maintain {

struct Status {
  Oid view = 0;
  catalog::Declaration declaration{};
  Progress progress{};
  State state = State::Unpopulated;  // Error also if a view that it reads is
  std::optional<Failure> failure{};
  std::optional<std::string> worker{};  // for an 'async' view
  Lsn version = 0;
  Timestamp behind_since = 0;  // of the oldest change that it is known to miss; 0 if there is none
  Oid blocked_on = 0;          // a relation that its worker cannot lock
};

// Of the views that the current user may monitor, as the active snapshot sees them.
std::vector<Status> viewStatuses();

// The end of the WAL that this server has written, or on a standby replayed.
Lsn presentPosition();

}  // namespace kept::maintain
