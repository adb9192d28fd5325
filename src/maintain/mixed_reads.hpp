// A refresh writes over the latest rows. If its transaction keeps an older snapshot, that shows both the
// rows which the refresh wrote and the older versions of those which it replaced. Such a read is refused.
#pragma once

#include "maintain/progress.hpp"

namespace kept::maintain {

// Before the view's rows are written over.
void noteOverwrite(Oid view, const Progress& progress);

// Raises 40001 if the active snapshot would show a mixture.
void refuseMixedRead(Oid view);

}  // namespace kept::maintain
