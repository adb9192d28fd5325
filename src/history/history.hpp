// kept.history keeps a view's changes for kept.changes. This is all that the rest of the extension calls.
#pragma once

namespace kept::history {

void addConsumer();

// A view's writers trim its history as they go. These are for a worker, which trims what they leave behind.
void trimQuietViews();  // now and then, in a transaction of its own
bool awaitsTrimming();  // in a transaction

}  // namespace kept::history
