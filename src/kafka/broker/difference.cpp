#include "kafka/broker/difference.hpp"

#include <map>
#include <unordered_map>

namespace kept::kafka {
namespace {

constexpr std::size_t kBytesPerEntry = 300;

struct KeyHistory {
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> copies{};  // of each value, before and after
  std::string published{};
  std::optional<Spool::Facts> latest{};  // of the topic's messages

  // Only the time orders two partitions, and a key has both once partitions were added.
  void addMessage(std::string_view value, const Spool::Facts& facts) {
    if (latest && latest->partition != facts.partition && latest->timestamp > facts.timestamp) return;
    latest = facts;
    published = value;
  }
};

void emitForKey(const std::string& key, const KeyHistory& history, bool from_topic, Emit emit) {
  const std::string* before = nullptr;
  const std::string* after = nullptr;
  for (const auto& [value, copies] : history.copies) {
    if (before == nullptr && copies.first > 0) before = &value;
    if (after == nullptr && copies.second > 0) after = &value;
  }
  if (from_topic) before = history.latest && history.latest->before > 0 ? &history.published : nullptr;
  if (after != nullptr && (before == nullptr || *before != *after)) emit(key, *after);
  if (after == nullptr && before != nullptr && (!from_topic || history.latest->ours != 0))
    emit(key, std::nullopt);
}

}  // namespace

void emitDifference(const Spool& rows, const Spool* topic, Emit emit, std::size_t memory) {
  const auto sizeOf = [](const Spool* spool) {
    return spool != nullptr ? spool->bytes() + spool->count() * kBytesPerEntry : 0;
  };
  const std::size_t shares = 1 + (sizeOf(&rows) + sizeOf(topic)) / memory;
  Spool values;
  const auto hold_values = [&](std::string_view key, std::optional<std::string_view> value) {
    value ? values.add(key, *value, {}) : emit(key, value);
  };
  for (std::size_t share = 0; share < shares; ++share) {
    std::unordered_map<std::string, KeyHistory> keys;
    const auto isInShare = [&](std::string_view key) {
      return std::hash<std::string_view>()(key) % shares == share;
    };
    rows.forEach([&](std::string_view key, std::string_view value, const Spool::Facts& facts) {
      if (!isInShare(key)) return;
      auto& [before, after] = keys[std::string(key)].copies[std::string(value)];
      before += facts.before;
      after += facts.after;
    });
    if (topic != nullptr) {
      topic->forEach([&](std::string_view key, std::string_view value, const Spool::Facts& facts) {
        if (isInShare(key)) keys[std::string(key)].addMessage(value, facts);
      });
    }
    for (const auto& [key, history] : keys) emitForKey(key, history, topic != nullptr, hold_values);
  }
  values.forEach(
      [&](std::string_view key, std::string_view value, const Spool::Facts& /*facts*/) { emit(key, value); });
}

}  // namespace kept::kafka
