// Which worker keeps which view.
#pragma once

#include <map>
#include <string>

#include "pg/fwd.hpp"

namespace kept::catalog {

// Every 'async' view of the database, with its worker's name. Views that read each other share one:
// the first by name of those that any of them asks for. Takes no lock.
std::map<Oid, std::string> assignWorkers();

}  // namespace kept::catalog
