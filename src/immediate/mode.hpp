// kept.maintain = 'immediate', as a view::Mode.
#pragma once

#include "view/mode.hpp"

namespace kept::immediate {

void addMode();

}  // namespace kept::immediate
