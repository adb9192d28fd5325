// How far each partition of a topic has been read or written.
#pragma once

#include <cstdint>
#include <map>
#include <sstream>

namespace kept::kafka {

struct Position {
  std::int64_t next = 0;
  // The last message that was read. A topic that was made anew has another at that offset.
  std::int64_t last = -1;
  std::uint32_t fingerprint = 0;

  bool operator==(const Position&) const = default;
};

using Positions = std::map<std::int32_t, Position>;

inline std::string printPositions(const Positions& positions) {
  std::string text;
  for (const auto& [partition, at] : positions) {
    text += std::to_string(partition) + ' ' + std::to_string(at.next) + ' ' + std::to_string(at.last) + ' ' +
            std::to_string(at.fingerprint) + ';';
  }
  return text;
}

inline Positions parsePositions(const std::string& text) {
  std::istringstream words(text);
  Positions positions;
  std::int32_t partition = 0;
  char end = 0;
  for (Position at; words >> partition >> at.next >> at.last >> at.fingerprint >> end;)
    positions[partition] = at;
  return positions;
}

}  // namespace kept::kafka
