// Statistics follow every write of a view.
#pragma once

namespace kept::stats {

void addConsumer();

}  // namespace kept::stats
