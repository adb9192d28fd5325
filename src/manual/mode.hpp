// kept.maintain = 'manual', as a view::Mode.
#pragma once

#include "view/mode.hpp"

namespace kept::manual {

void addMode();

}  // namespace kept::manual
