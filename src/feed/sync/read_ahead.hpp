// A transaction of several statements has the worker read what it has logged so far, while it goes on.
// Its commit then leaves little to flush and to decode.
#pragma once

namespace kept::feed {

void installReadAhead();

}  // namespace kept::feed
