// kept.maintain = 'async', as a view::Mode.
#pragma once

#include "view/mode.hpp"

namespace kept::worker {

void addMode();

}  // namespace kept::worker
