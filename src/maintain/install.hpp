// What maintenance adds to a server when the library is loaded.
#pragma once

namespace kept::maintain {

// Defines its settings. When the library is preloaded, also its shared memory, launcher and hooks.
void install();

}  // namespace kept::maintain
