// sum and avg of intervals, field by field. From PostgreSQL 17 an interval can be infinite, and those are
// counted apart.
#include <array>

#include "store/totals/totals.hpp"

#include "pg/postgres.hpp"

namespace kept::store {
namespace {

class IntervalTotal : public Total {
 public:
  explicit IntervalTotal(const CallInfo& call) : call_(call) {}

  void add(Datum value, Datum /*second*/, Weight weight) override {
    const Interval* span = DatumGetIntervalP(value);
    fields_[Count] += weight;
    if (!DatumGetBool(pg::call(DirectFunctionCall1Coll, interval_finite, InvalidOid, value))) {
      fields_[span->month > 0 ? Infinities : MinusInfinities] += weight;
      return;
    }
    fields_[Months] += WideInteger{span->month} * weight;
    fields_[Days] += WideInteger{span->day} * weight;
    fields_[Time] += WideInteger{span->time} * weight;
  }

  [[nodiscard]] std::optional<Datum> result() const override {
    if (fields_[Count] == 0) return std::nullopt;
    auto* sum = pg::allocate<Interval>();
    *sum = {static_cast<std::int64_t>(fields_[Time]), static_cast<std::int32_t>(fields_[Days]),
            static_cast<std::int32_t>(fields_[Months])};
    const bool fits =
        sum->time == fields_[Time] && sum->day == fields_[Days] && sum->month == fields_[Months];
    if (!fits || (fields_[Infinities] > 0 && fields_[MinusInfinities] > 0))
      pg::raise({ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "interval out of range"});
    if (fields_[Infinities] > 0) *sum = {PG_INT64_MAX, PG_INT32_MAX, PG_INT32_MAX};
    if (fields_[MinusInfinities] > 0) *sum = {PG_INT64_MIN, PG_INT32_MIN, PG_INT32_MIN};
    if (call_.accumulation.kind == query::Accumulation::Kind::Sum) return IntervalPGetDatum(sum);
    return pg::call(DirectFunctionCall2Coll, interval_div, InvalidOid, IntervalPGetDatum(sum),
                    Float8GetDatum(static_cast<double>(fields_[Count])));
  }

  void save(Packer& writer) const override {
    for (const WideInteger field : fields_) writer << field;
  }

  void load(Unpacker& reader, std::optional<Datum> /*result*/) override {
    for (WideInteger& field : fields_) reader >> field;
  }

 private:
  enum Field { Count, Infinities, MinusInfinities, Months, Days, Time };

  const CallInfo& call_;
  std::array<WideInteger, Time + 1> fields_{};
};

}  // namespace

std::unique_ptr<Total> makeIntervalTotal(const CallInfo& call) {
  return std::make_unique<IntervalTotal>(call);
}

}  // namespace kept::store
