// kept.notify: a notification for each transaction that changes a view.
#pragma once

namespace kept::sinks {

void addNotifier();

}  // namespace kept::sinks
