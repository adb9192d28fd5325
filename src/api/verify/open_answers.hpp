// A query can leave its answer open, as with ties under LIMIT or an unordered string_agg, and then a
// view may rightly differ from what the query gives today.
#pragma once

#include <cstdint>

#include "engine/engine.hpp"

namespace kept::api {

// Whether some operator's answer is open, and each stores a valid one for its stored inputs.
bool storesAnotherValidAnswer(engine::Program& program, engine::Engine& engine);

}  // namespace kept::api
