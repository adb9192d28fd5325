// The messages that take a topic from one state to another.
#pragma once

#include <optional>

#include "kafka/broker/spool.hpp"

namespace kept::kafka {

using Emit = FunctionRef<void(std::string_view key, std::optional<std::string_view> value)>;

// A key's value is the least of its rows', which matters only for a key that is not enforced. With `topic`,
// the state before is that of those messages, and a key that only another producer has written is left alone.
// Tombstones come first, since two keys with different bytes may be one to a reader who decodes them.
// It holds a share of the keys at a time, of about `memory` bytes.
void emitDifference(const Spool& rows, const Spool* topic, Emit emit,
                    std::size_t memory = std::size_t{64} << 20U);

}  // namespace kept::kafka
