#include "store/ordered/row_order.hpp"

#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <cmath>

#include "query/search/positions.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/sortsupport.h"
}

namespace kept::store {
namespace {

struct OwnedEntry : delta::Entry {
  OwnedEntry(const RowFormat& format, const delta::Entry& entry)
      : delta::Entry(entry), values(format.width()) {
    image.reserve(64);  // on the heap, where it is aligned
    format.encode(entry.row, image);
    format.decode(image.data(), values);
    row = values.row();
  }

  std::string image;
  RowBuffer values;
};

std::uint64_t exactRankOf(Datum plain, Oid type) {
  if (type == FLOAT4OID || type == FLOAT8OID) {
    const double number = type == FLOAT4OID ? DatumGetFloat4(plain) : DatumGetFloat8(plain);
    return std::isnan(number) ? UINT64_MAX : rankOf(number);
  }
  return rankOf(static_cast<std::int64_t>(integerOf(plain, type == DATEOID ? INT4OID : type)));
}

std::uint64_t prefixOf(Datum text, const ValueFormat& format) {
  std::array<char, sizeof(std::uint64_t)> prefix{};
  format.withBytes(text, [&](std::string_view bytes) { bytes.copy(prefix.data(), prefix.size()); });
  return boost::endian::big_to_native(std::bit_cast<std::uint64_t>(prefix));
}

}  // namespace

std::pair<int, std::size_t> RowOrder::compare(Row left, Row right) {
  std::size_t agreed = 0;
  const auto by_keys = [&] {
    for (const StateLayout::SortKey& key : layout.order) {
      const std::size_t at = key.position;
      if (const int sign = ApplySortComparator(left.values[at], left.nulls[at], right.values[at],
                                               right.nulls[at], key.support))
        return sign;
      ++agreed;
    }
    return 0;
  };
  const auto guarded = [&] {
    scratch_.reset();
    const pg::InContext in_scratch(scratch_);
    return pg::guard(by_keys);
  };
  const int order = layout.has_plain_keys ? by_keys() : guarded();
  return {order, agreed};
}

double RowOrder::positionOf(Row row, std::size_t key) {
  const Datum value = row.values[layout.order[key].position];
  if (layout.has_plain_keys) return query::positionOf(value, layout.order[key].type);
  scratch_.reset();
  const pg::InContext in_scratch(scratch_);
  return query::positionOf(value, layout.order[key].type);
}

// Less what the positions may have lost in rounding.
double RowOrder::distance(Row left, Row right) {
  const std::size_t at = layout.order.front().position;
  if (left.nulls[at] || right.nulls[at]) return HUGE_VAL;
  const double from = positionOf(left, 0);
  const double to = positionOf(right, 0);
  return std::abs(to - from) - 1e-12 * (std::abs(from) + std::abs(to)) - 1e-99;
}

std::uint64_t RowOrder::ascendingRankOf(Row row, std::size_t key) {
  using enum StateLayout::Rank;
  const StateLayout::SortKey& how = layout.order[key];
  const Datum value = row.values[how.position];
  if (how.rank == Plain) return exactRankOf(value, how.type);
  if (how.rank == Prefix) return prefixOf(value, layout.format->value(how.position));
  if (how.rank == Position) return kept::rankOf(positionOf(row, key));
  scratch_.reset();
  const pg::InContext in_scratch(scratch_);
  return pg::call(how.abbreviation->abbrev_converter, value, how.abbreviation);
}

std::uint64_t RowOrder::rankOf(Row row, std::size_t key) {
  if (key >= layout.ranked_keys) return 0;
  const StateLayout::SortKey& how = layout.order[key];
  if (row.nulls[how.position]) return how.nulls_first ? 0 : UINT64_MAX;
  const std::uint64_t rank = ascendingRankOf(row, key);
  return how.descending ? ~rank : rank;
}

// A null has the rank of the value at its end, so there a flag tells them apart.
void RowOrder::appendRanks(Row row, SortKey& to) {
  for (std::size_t key = 0; key < layout.ranked_keys; ++key) {
    const std::uint64_t rank = rankOf(row, key);
    to << rank;
    if (rank == 0 || rank == UINT64_MAX)
      to << (row.nulls[layout.order[key].position] != layout.order[key].nulls_first);
  }
}

delta::HeldEntry RowOrder::hold(const delta::Entry& entry) const {
  return std::make_shared<const OwnedEntry>(*layout.format, entry);
}

delta::HeldEntry RowOrder::holdKeys(Row row) const {
  RowBuffer keys(layout.format->width());
  std::ranges::fill(keys.nulls, true);
  const auto take = [&](std::size_t at) { keys.set(at, row.values[at], row.nulls[at]); };
  std::ranges::for_each(layout.key_positions, take);
  std::ranges::for_each(layout.order, take, &StateLayout::SortKey::position);
  return hold({keys.row(), 0});
}

}  // namespace kept::store
