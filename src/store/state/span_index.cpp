// A GiST operator class for spans: arrays of the lowest and the highest value of any type that has an order,
// with a null for no end. PostgreSQL's ranges would need a type for each element type and collation.
//
// The functions here raise PostgreSQL's errors, and so hold nothing that has a destructor.
#include <algorithm>
#include <cmath>
#include <string_view>

#include "query/search/sort_values.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/gist.h"
#include "utils/datum.h"
}

namespace kept::store {
namespace {

struct Span {
  Datum ends[2];
  bool open[2];
};

class Spans {
 public:
  Spans(Datum any_span, FunctionCallInfo fcinfo)
      : type_(lookup_type_cache(ARR_ELEMTYPE(DatumGetArrayTypeP(any_span)), TYPECACHE_CMP_PROC_FINFO)),
        collation_(PG_GET_COLLATION()) {
    if (!OidIsValid(type_->cmp_proc)) {
      ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
              errmsg("type %s has no order", format_type_be(type_->type_id)));
    }
  }

  [[nodiscard]] Span read(Datum stored) const {
    // The index holds it as a bytea, which need not be aligned for its elements.
    const Datum array = PointerGetDatum(stored == MAXALIGN(stored) ? DatumGetArrayTypeP(stored)
                                                                   : DatumGetArrayTypePCopy(stored));
    Span span{};
    for (int number = 1; number <= 2; ++number) {
      span.ends[number - 1] = array_get_element(array, 1, &number, -1, type_->typlen, type_->typbyval,
                                                type_->typalign, &span.open[number - 1]);
    }
    return span;
  }

  [[nodiscard]] Datum write(Span span) const {
    return query::arrayOf(type_->type_id, span.ends, span.open, 2);
  }

  [[nodiscard]] bool meet(const Span& left, const Span& right) const {
    const auto in_order = [&](const Span& low, const Span& high) {
      return low.open[0] || high.open[1] || compare(low.ends[0], high.ends[1]) <= 0;
    };
    return in_order(left, right) && in_order(right, left);
  }

  // Whether that end of the first lies further out than the second's.
  [[nodiscard]] bool exceeds(const Span& span, const Span& other, int end) const {
    if (span.open[end] || other.open[end]) return !other.open[end];
    const int order = compare(span.ends[end], other.ends[end]);
    return end == 0 ? order < 0 : order > 0;
  }

  void widen(Span& span, const Span& other) const {
    for (int end = 0; end < 2; ++end) {
      if (!exceeds(other, span, end)) continue;
      span.ends[end] = other.ends[end];
      span.open[end] = other.open[end];
    }
  }

  [[nodiscard]] Span shortened(Span span) const {
    for (int end = 0; end < 2; ++end)
      span.open[end] =
          span.open[end] || (!type_->typbyval && bytesOf(span.ends[end]).size() > query::kLongestSpanEnd);
    return span;
  }

  // How far it must grow for the other, and a share of its width: else one wide span would draw all others to
  // its page, and so make more wide pages. The root keeps a distance after a long common start within a
  // float.
  [[nodiscard]] float penalty(const Span& span, const Span& added) const {
    constexpr double kShareOfWidth = 1.0 / 32;
    constexpr double kRoot = 1.0 / 32;
    long double growth = 0;
    for (int end = 0; end < 2; ++end) {
      if (exceeds(added, span, end))
        growth += added.open[end] ? 1 : distance(added.ends[end], span.ends[end]);
    }
    const long double width = span.open[0] || span.open[1] ? 1 : distance(span.ends[0], span.ends[1]);
    int exponent = 0;
    const auto fraction = static_cast<double>(std::frexp(growth + width * kShareOfWidth, &exponent));
    return static_cast<float>(std::exp2((std::log2(fraction) + exponent) * kRoot));
  }

 private:
  [[nodiscard]] int compare(Datum left, Datum right) const {
    return DatumGetInt32(FunctionCall2Coll(&type_->cmp_proc_finfo, collation_, left, right));
  }

  [[nodiscard]] std::string_view bytesOf(Datum value) const {
    const char* start = DatumGetPointer(value);
    return type_->typlen == -1 ? std::string_view(VARDATA_ANY(start), VARSIZE_ANY_EXHDR(start))
                               : std::string_view(start, datumGetSize(value, false, type_->typlen));
  }

  // At most 1, and only a guess, as it goes by bytes and not by the collation.
  [[nodiscard]] long double distance(Datum left, Datum right) const {
    if (type_->typbyval)
      return static_cast<long double>(std::max(left, right) - std::min(left, right)) * 0x1p-64;
    constexpr std::size_t kBytesThatCount = 7;
    const std::string_view texts[] = {bytesOf(left), bytesOf(right)};
    const auto gap = [&](std::size_t at) {
      const auto byte = [&](std::string_view text) {
        return at < text.size() ? pg_ascii_tolower(text[at]) : 0;
      };
      return byte(texts[0]) - byte(texts[1]);
    };
    std::size_t first = std::ranges::mismatch(texts[0], texts[1]).in1 - texts[0].begin();
    while (first < texts[0].size() && gap(first) == 0) ++first;
    std::int64_t difference = 0;
    for (std::size_t i = 0; i < kBytesThatCount; ++i) difference = difference * 256 + gap(first + i);
    return std::ldexp(static_cast<long double>(std::abs(difference)),
                      -8 * static_cast<int>(first + kBytesThatCount));
  }

  TypeCacheEntry* type_;
  Oid collation_;
};

template <class Value>
Value* argument(FunctionCallInfo fcinfo, int number) {
  return reinterpret_cast<Value*>(PG_GETARG_POINTER(number));
}

Datum spansMeet(FunctionCallInfo fcinfo) {
  const Spans spans(PG_GETARG_DATUM(0), fcinfo);
  return BoolGetDatum(spans.meet(spans.read(PG_GETARG_DATUM(0)), spans.read(PG_GETARG_DATUM(1))));
}

Datum isConsistent(FunctionCallInfo fcinfo) {
  const Spans spans(PG_GETARG_DATUM(1), fcinfo);
  *argument<bool>(fcinfo, 4) = true;  // a key may have lost an end
  return BoolGetDatum(
      spans.meet(spans.read(argument<GISTENTRY>(fcinfo, 0)->key), spans.read(PG_GETARG_DATUM(1))));
}

Datum compress(FunctionCallInfo fcinfo) {
  auto* entry = static_cast<GISTENTRY*>(palloc(sizeof(GISTENTRY)));
  *entry = *argument<GISTENTRY>(fcinfo, 0);
  const Spans spans(entry->key, fcinfo);
  entry->key = spans.write(spans.shortened(spans.read(entry->key)));
  return PointerGetDatum(entry);
}

Datum unite(FunctionCallInfo fcinfo) {
  const auto* entries = argument<GistEntryVector>(fcinfo, 0);
  const Spans spans(entries->vector[0].key, fcinfo);
  Span all = spans.read(entries->vector[0].key);
  for (int i = 1; i < entries->n; ++i) spans.widen(all, spans.read(entries->vector[i].key));
  return spans.write(all);
}

Datum penalize(FunctionCallInfo fcinfo) {
  const Datum key = argument<GISTENTRY>(fcinfo, 0)->key;
  const Spans spans(key, fcinfo);
  *argument<float>(fcinfo, 2) =
      spans.penalty(spans.read(key), spans.read(argument<GISTENTRY>(fcinfo, 1)->key));
  return PG_GETARG_DATUM(2);
}

// Into the lower and the upper half.
Datum split(FunctionCallInfo fcinfo) {
  const auto* entries = argument<GistEntryVector>(fcinfo, 0);
  auto* halves = argument<GIST_SPLITVEC>(fcinfo, 1);
  const Spans spans(entries->vector[FirstOffsetNumber].key, fcinfo);
  const int count = entries->n - FirstOffsetNumber;
  auto* all = static_cast<Span*>(palloc(entries->n * sizeof(Span)));
  auto* order = static_cast<OffsetNumber*>(palloc(2 * entries->n * sizeof(OffsetNumber)));
  for (int i = 0; i < count; ++i) {
    order[i] = i + FirstOffsetNumber;
    all[order[i]] = spans.read(entries->vector[order[i]].key);
  }
  // Unlike std::sort, this stays within the array if a type's order is not consistent.
  std::partial_sort(order, order + count, order + count, [&](OffsetNumber left, OffsetNumber right) {
    return spans.exceeds(all[left], all[right], 0) ||
           (!spans.exceeds(all[right], all[left], 0) && spans.exceeds(all[right], all[left], 1));
  });
  const auto union_of = [&](const OffsetNumber* half, int size) {
    Span wide = all[half[0]];
    for (int i = 1; i < size; ++i) spans.widen(wide, all[half[i]]);
    return spans.write(wide);
  };
  halves->spl_nleft = count / 2;
  halves->spl_nright = count - halves->spl_nleft;
  // GiST may add to either list.
  halves->spl_left = order;
  halves->spl_right = order + entries->n;
  std::copy_n(order + halves->spl_nleft, halves->spl_nright, halves->spl_right);
  halves->spl_ldatum = union_of(halves->spl_left, halves->spl_nleft);
  halves->spl_rdatum = union_of(halves->spl_right, halves->spl_nright);
  return PointerGetDatum(halves);
}

Datum areSame(FunctionCallInfo fcinfo) {
  *argument<bool>(fcinfo, 2) = datum_image_eq(PG_GETARG_DATUM(0), PG_GETARG_DATUM(1), false, -1);
  return PG_GETARG_DATUM(2);
}

}  // namespace
}  // namespace kept::store

KEPT_FUNCTION(kept_spans_meet) { return kept::pg::call(kept::store::spansMeet, fcinfo); }
KEPT_FUNCTION(kept_span_consistent) { return kept::pg::call(kept::store::isConsistent, fcinfo); }
KEPT_FUNCTION(kept_span_compress) { return kept::pg::call(kept::store::compress, fcinfo); }
KEPT_FUNCTION(kept_span_union) { return kept::pg::call(kept::store::unite, fcinfo); }
KEPT_FUNCTION(kept_span_penalty) { return kept::pg::call(kept::store::penalize, fcinfo); }
KEPT_FUNCTION(kept_span_split) { return kept::pg::call(kept::store::split, fcinfo); }
KEPT_FUNCTION(kept_span_same) { return kept::pg::call(kept::store::areSame, fcinfo); }
