#include "maintain/after_write.hpp"

namespace kept::maintain {

void afterWrite(const ViewWrite& /*write*/) {}

}  // namespace kept::maintain
