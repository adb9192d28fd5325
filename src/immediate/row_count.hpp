// Writers of different groups share no ledger row, so an immediate view's rows are counted on demand.
#pragma once

#include <optional>

#include "pg/fwd.hpp"

namespace kept::immediate {

// As the active snapshot sees them. Nothing while the view is locked against readers.
std::optional<std::int64_t> countRows(Oid view);

}  // namespace kept::immediate
