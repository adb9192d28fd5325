// A fill lays each target's rows side by side, so that reading one target reads few pages.
#pragma once

#include "delta/engine.hpp"
#include "pg/fwd.hpp"

namespace kept::stats {

// Passes on the rows of a view, target after target. Needs the view's pinned settings.
void inTargetOrder(Oid view, delta::Producer rows, delta::Sink sink);

}  // namespace kept::stats
