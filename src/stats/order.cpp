#include "stats/order.hpp"

#include "pg/handles.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "utils/pg_locale.h"
#include "utils/sortsupport.h"
}

#ifdef USE_ICU
#include <unicode/ustring.h>
#endif

namespace kept::stats {
namespace {

constexpr std::size_t kLongestBound = 256;
constexpr std::size_t kLongestSortKey = 64;

#ifdef USE_ICU

// The server's own collator, so that its rules and attributes apply.
const void* icuCollator(Oid collation) {
  if (pg::CachedRow(COLLOID, collation).form<FormData_pg_collation>()->collprovider != COLLPROVIDER_ICU)
    return nullptr;
  return pg::call(pg_newlocale_from_collation, collation)->info.icu.ucol;
}

std::string icuSortKey(const void* collator, std::string_view utf8) {
  std::vector<UChar> wide(utf8.size() + 1);
  std::int32_t length = 0;
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8WithSub(wide.data(), static_cast<std::int32_t>(wide.size()), &length, utf8.data(),
                       static_cast<std::int32_t>(utf8.size()), 0xfffd, nullptr, &status);
  const auto write = [&](std::string& key) {
    return ucol_getSortKey(static_cast<const UCollator*>(collator), wide.data(), length,
                           reinterpret_cast<std::uint8_t*>(key.data()),
                           static_cast<std::int32_t>(key.size()));
  };
  std::string key;
  key.resize(write(key));
  if (U_FAILURE(status) || write(key) == 0)
    pg::raise({ERRCODE_INTERNAL_ERROR, "ICU could not make a sort key"});
  return key;
}

#else

const void* icuCollator(Oid /*collation*/) { return nullptr; }
std::string icuSortKey(const void* /*collator*/, std::string_view /*utf8*/) { return {}; }

#endif

}  // namespace

Order::Order(const ColumnType& type, bool sort_keys) : format_(type.type) {
  const Oid base = pg::call(getBaseType, type.type);
  const Oid less = pg::call(lookup_type_cache, base, TYPECACHE_LT_OPR)->lt_opr;
  // For containers, no filter worth the cost of comparing them is likely.
  const bool container =
      base == JSONBOID || pg::call(type_is_rowtype, base) || pg::call(get_element_type, base) != 0;
  if (!OidIsValid(less) || container) return;
  if (pg::call(type_is_collatable, base) && !OidIsValid(type.collation)) return;
  support_ = pg::allocate<SortSupportData>();
  support_->ssup_cxt = CurrentMemoryContext;
  support_->ssup_collation = type.collation;
  pg::call(PrepareSortSupportFromOrderingOp, less, support_);
  if (sort_keys && (base == TEXTOID || base == VARCHAROID)) collator_ = icuCollator(type.collation);
}

int Order::compare(Datum left, Datum right) const { return support_->comparator(left, right, support_); }

Bound Order::boundAt(Datum value) const {
  Bound bound;
  format_.withBytes(value, [&](std::string_view bytes) {
    if (bytes.size() <= kLongestBound) bound.value = '=' + std::string(bytes);
  });
  if (hasSortKeys()) bound.sort_key = sortKey(value);
  return bound;
}

void Order::widen(Bound& bound, Datum value, int direction) const {
  if (!limits(bound)) return;
  int place = hasSortKeys() ? sortKey(value).compare(bound.sort_key) : 0;
  if (place == 0 && !bound.value.empty()) {
    const Datum old = valueOf(bound);
    place = pg::guard([&] { return compare(value, old); });
  }
  if (direction < 0 ? place < 0 : place > 0) bound = boundAt(value);
}

std::string Order::sortKey(Datum text) const {
  std::string key;
  format_.withBytes(text, [&](std::string_view bytes) {
    const char* utf8 = pg::call(pg_server_to_any, bytes.data(), static_cast<int>(bytes.size()), PG_UTF8);
    key = icuSortKey(collator_, utf8 == bytes.data() ? bytes : std::string_view(utf8));
  });
  return key.substr(0, kLongestSortKey);
}

}  // namespace kept::stats
