// What maintenance adds to a server when the library is loaded.
#pragma once

namespace kept::api {

// Defines its settings. When the library is preloaded, also its shared memory, launcher and hooks.
void install();

}  // namespace kept::api
