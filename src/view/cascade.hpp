// kept.allow_cascade, which ddl/guards/cascade.cpp enforces.
#pragma once

namespace kept::view {

inline bool allow_cascade = true;

}  // namespace kept::view
