// The kept.* settings.
#pragma once

namespace kept::api {

void defineSettings();  // call it under a guard

}  // namespace kept::api
