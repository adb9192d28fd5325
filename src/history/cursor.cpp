// The text is hexadecimal: the stamps, and a hash of them and of the view that they belong to.
#include "history/cursor.hpp"

#include <boost/algorithm/hex.hpp>

#include "pg/postgres.hpp"

namespace kept::history {
namespace {

std::string textOfStamps(const std::vector<Stamp>& stamps, Oid view) {
  Packer packed;
  for (const Stamp& stamp : stamps) packed << stamp.xid << stamp.position << stamp.written;
  packed << hashOf((Packer() << GetSystemIdentifier() << MyDatabaseId << view << packed.bytes()).bytes());
  return boost::algorithm::hex_lower(packed.bytes());
}

}  // namespace

void Cursor::add(const Point& point) {
  if (sees(point.stamp)) return;
  std::erase_if(points_, [&](const Point& other) { return point.implies(other.stamp); });
  points_.insert(
      std::ranges::find_if(points_, [&](const Point& other) { return other.stamp.xid > point.stamp.xid; }),
      point);
}

bool Cursor::sees(const Stamp& stamp) const {
  return std::ranges::any_of(points_, [&](const Point& point) { return point.implies(stamp); });
}

std::string Cursor::text(Oid view) const {
  std::vector<Stamp> stamps(points_.size());
  std::ranges::transform(points_, stamps.begin(), &Point::stamp);
  return textOfStamps(stamps, view);
}

std::optional<std::vector<Stamp>> stampsIn(const std::string& text, Oid view) {
  if (text.size() % 2 != 0 || text.find_first_not_of("0123456789abcdef") != std::string::npos)
    return std::nullopt;
  const std::string bytes = boost::algorithm::unhex(text);
  std::vector<Stamp> stamps(bytes.size() / sizeof(Stamp));
  Unpacker packed(bytes);
  for (Stamp& stamp : stamps) packed >> stamp.xid >> stamp.position >> stamp.written;
  return !stamps.empty() && textOfStamps(stamps, view) == text ? std::optional(stamps) : std::nullopt;
}

}  // namespace kept::history
