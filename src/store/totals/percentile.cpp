// percentile_cont and percentile_disc. For each fraction a cursor holds a value and the number of rows below
// it. A change moves the wanted rank, and that number, by at most its weight, so the cursor has few steps to
// go.
#include <cmath>

#include "store/totals/totals.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/array.h"
}

namespace kept::store {
namespace {

class Percentile : public Total {
 public:
  explicit Percentile(const CallInfo& call)
      : call_(call),
        format_(ColumnTypes{{call.argument_type}}),
        fractions_(query::fractionsIn(call.accumulation.fractions)),
        cursors_(fractions_.size()) {}

  void add(Datum value, Datum /*second*/, Weight weight) override {
    count_ += weight;
    for (Cursor& cursor : cursors_) {
      if (cursor.value && precedes(value, *cursor.value)) cursor.below += weight;
    }
  }

  [[nodiscard]] std::optional<Datum> result() const override { return result_; }
  [[nodiscard]] bool stale() const override { return count_ > 0 && !result_; }

  void settle(Values values) override {
    RowBuffer results(fractions_.size());
    for (std::size_t i = 0; i < fractions_.size(); ++i)
      results.set(i, fractions_[i] ? resultAt(*fractions_[i], cursors_[i], values) : 0, !fractions_[i]);
    const Const* fractions = call_.accumulation.fractions;
    result_ = fractions->consttype == FLOAT8OID ? results.values[0] : pg::guard([&] {
      ArrayType* shape = DatumGetArrayTypeP(fractions->constvalue);
      const TypeCacheEntry* type = lookup_type_cache(call_.element_type, 0);
      return PointerGetDatum(construct_md_array(results.values.data(), results.nulls.data(), ARR_NDIM(shape),
                                                ARR_DIMS(shape), ARR_LBOUND(shape), type->type_id,
                                                type->typlen, type->typbyval, type->typalign));
    });
  }

  void save(Packer& writer) const override {
    writer << count_;
    std::string image;
    for (const Cursor& cursor : cursors_) {
      const Datum value = cursor.value.value_or(0);
      const bool unset = !cursor.value;
      format_.encode({&value, &unset}, image);
      writer << image << cursor.below;
    }
  }

  void load(Unpacker& reader, std::optional<Datum> /*result*/) override {
    reader >> count_;
    RowBuffer row(1);
    for (Cursor& cursor : cursors_) {
      const auto image = reader.next<std::string>();
      std::vector<Datum> aligned(image.size() / sizeof(Datum));
      std::memcpy(aligned.data(), image.data(), image.size());
      format_.decode(reinterpret_cast<const char*>(aligned.data()), row);
      if (!row.nulls[0]) cursor.value = format_.value(0).copy(row.values[0]);
      reader >> cursor.below;
    }
  }

 private:
  struct Cursor {
    std::optional<Datum> value;
    std::int64_t below = 0;
  };

  [[nodiscard]] bool precedes(Datum left, Datum right) const { return call_.compare(left, right) < 0; }

  void moveTo(Cursor& cursor, Datum value) const {
    const Datum copy = format_.value(0).copy(value);
    if (const auto old = std::exchange(cursor.value, copy)) format_.value(0).free(*old);
  }

  // Ranks count from 0, in the order that the call asks for.
  Datum valueAt(std::int64_t rank, Cursor& cursor, Values values) const {
    if (call_.descending) rank = count_ - 1 - rank;
    const auto start = [&] {
      return cursor.value ? std::optional(format_.value(0).copy(*cursor.value)) : std::nullopt;
    };
    if (!cursor.value && rank > count_ / 2) cursor.below = count_;
    if (rank < cursor.below) {
      values(start(), true, [&](Datum value, Weight copies) {
        if (cursor.below <= rank && precedes(value, cursor.value.value_or(value))) return false;
        moveTo(cursor, value);
        cursor.below -= copies;
        return true;
      });
    }
    std::int64_t passed = cursor.below;
    std::optional<Datum> found;
    values(start(), false, [&](Datum value, Weight copies) {
      if (!cursor.value || precedes(*cursor.value, value)) {
        moveTo(cursor, value);
        cursor.below = passed;
      }
      passed += copies;
      if (passed > rank) found = format_.value(0).copy(value);
      return !found;
    });
    if (!found) pg::raise({ERRCODE_DATA_CORRUPTED, "a percentile counts a value that is not stored"});
    return *found;
  }

  Datum resultAt(double fraction, Cursor& cursor, Values values) const {
    const auto count = static_cast<double>(count_);
    if (call_.accumulation.name == "percentile_disc")
      return valueAt(std::max<std::int64_t>(std::llround(std::ceil(fraction * count)) - 1, 0), cursor,
                     values);
    const double place = fraction * (count - 1);
    const double share = place - std::floor(place);
    const Datum low = valueAt(std::llround(std::floor(place)), cursor, values);
    if (share == 0) return low;
    Cursor next{cursor.value ? std::optional(format_.value(0).copy(*cursor.value)) : std::nullopt,
                cursor.below};
    const Datum high = valueAt(std::llround(std::ceil(place)), next, values);
    if (call_.argument_type == FLOAT8OID)
      return Float8GetDatum(DatumGetFloat8(low) + share * (DatumGetFloat8(high) - DatumGetFloat8(low)));
    return pg::guard([&] {
      const Datum part = DirectFunctionCall2(interval_mul, DirectFunctionCall2(interval_mi, high, low),
                                             Float8GetDatum(share));
      return DirectFunctionCall2(interval_pl, part, low);
    });
  }

  const CallInfo& call_;
  RowFormat format_;
  std::vector<std::optional<double>> fractions_;
  std::vector<Cursor> cursors_;
  std::int64_t count_ = 0;
  std::optional<Datum> result_;
};

}  // namespace

std::unique_ptr<Total> makePercentile(const CallInfo& call) { return std::make_unique<Percentile>(call); }

}  // namespace kept::store
