#include "pg/hooks/remembered.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "storage/sinval.h"
}

namespace kept::pg {

std::optional<std::uint64_t> catalogEdition() {
  if (GetTopTransactionIdIfAny() != InvalidTransactionId) return std::nullopt;
  call(AcceptInvalidationMessages);
  return SharedInvalidMessageCounter;
}

}  // namespace kept::pg
