#include "maintain/after_write.hpp"

#include "sinks/sinks.hpp"

namespace kept::maintain {

void afterWrite(const ViewWrite& write) { sinks::follow(write.view, write.declaration, write.change); }

}  // namespace kept::maintain
