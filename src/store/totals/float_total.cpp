// Aggregates of floats. The sums of the values, their squares and their products are exact, and a result is
// rounded once. So it is the same in any order and never drifts, where PostgreSQL's own rounds at every row.
// NaN and the infinities cannot be subtracted again, and are counted apart.
#include <array>
#include <cfloat>
#include <cmath>

#include "pg/handles.hpp"
#include "store/totals/exact_number.hpp"
#include "store/totals/totals.hpp"

#include "pg/postgres.hpp"

namespace kept::store {
namespace {

// One argument's values.
struct Moments {
  enum Special { NotANumber, Infinity, MinusInfinity, MinusZero };

  // Gives the value, or zero if it is not finite.
  Term add(double value, Weight weight, bool with_squares) {
    if (!std::isfinite(value) || (value == 0 && std::signbit(value))) {
      counts[std::isnan(value) ? NotANumber
             : value == 0      ? MinusZero
             : value > 0       ? Infinity
                               : MinusInfinity] += weight;
      return {};
    }
    const Term exact(value);
    sum.add(exact, weight);
    if (with_squares) squares.add(exact * exact, weight);
    return exact;
  }

  [[nodiscard]] bool isFinite() const {
    return counts[NotANumber] + counts[Infinity] + counts[MinusInfinity] == 0;
  }

  [[nodiscard]] double specialSum() const {
    if (counts[NotANumber] > 0 || (counts[Infinity] > 0 && counts[MinusInfinity] > 0)) return NAN;
    return counts[Infinity] > 0 ? HUGE_VAL : -HUGE_VAL;
  }

  std::array<std::int64_t, MinusZero + 1> counts{};
  ExactSum sum;
  ExactSum squares;
};

double inRange(double result) {
  if (std::isinf(result)) pg::raise({ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow"});
  return result;
}

class FloatTotal : public Total {
 public:
  explicit FloatTotal(const CallInfo& call)
      : name_(call.accumulation.name),
        single_(call.argument_type == FLOAT4OID),
        pairs_(call.arguments.size() == 2),
        squares_(name_ != "sum" && name_ != "avg") {}

  // The first argument of a pair is Y.
  void add(Datum value, Datum second, Weight weight) override {
    count_ += weight;
    const Term y = y_.add(single_ ? DatumGetFloat4(value) : DatumGetFloat8(value), weight, squares_);
    if (pairs_) products_.add(x_.add(DatumGetFloat8(second), weight, true) * y, weight);
  }

  [[nodiscard]] std::optional<Datum> result() const override {
    if (name_ == "regr_count") return Int64GetDatum(count_);
    const bool sample = name_.ends_with("_samp") || name_ == "stddev" || name_ == "variance";
    if (count_ <= (sample ? 1 : 0)) return std::nullopt;
    if (name_ == "sum") return single_ ? Float4GetDatum(static_cast<float>(sum())) : Float8GetDatum(sum());
    const auto value = ofMoments(ExactNumber(count_) * ExactNumber(sample ? count_ - 1 : count_));
    return value ? std::optional(Float8GetDatum(*value)) : std::nullopt;
  }

  void save(Packer& writer) const override {
    writer << count_;
    forEachPart(
        *this, [&](std::int64_t count) { writer << count; }, [&](const ExactSum& sum) { sum.save(writer); });
  }

  void load(Unpacker& reader, std::optional<Datum> /*result*/) override {
    reader >> count_;
    forEachPart(
        *this, [&](std::int64_t& count) { reader >> count; }, [&](ExactSum& sum) { sum.load(reader); });
  }

 private:
  template <class Self, class VisitCount, class VisitSum>
  static void forEachPart(Self& self, VisitCount visit_count, VisitSum visit_sum) {
    for (auto* moments : {&self.y_, &self.x_}) {
      std::ranges::for_each(moments->counts, visit_count);
      visit_sum(moments->sum);
      if (self.squares_) visit_sum(moments->squares);
      if (!self.pairs_) return;
    }
    visit_sum(self.products_);
  }

  [[nodiscard]] double sum() const {
    if (!y_.isFinite()) return y_.specialSum();
    if (y_.counts[Moments::MinusZero] == count_) return -0.0;
    const double result = y_.sum.value().over(ExactNumber(1), single_ ? FLT_MANT_DIG : DBL_MANT_DIG);
    return inRange(single_ && std::abs(result) > FLT_MAX ? HUGE_VAL : result);
  }

  // `count` times the sum of the products of the deviations.
  [[nodiscard]] ExactNumber spread(const ExactSum& products, const Moments& left,
                                   const Moments& right) const {
    return ExactNumber(count_) * products.value() - left.sum.value() * right.sum.value();
  }

  [[nodiscard]] std::optional<double> ofMoments(const ExactNumber& divisor) const {
    const ExactNumber count(count_);
    const Moments& one = name_ == "regr_avgx" || name_ == "regr_sxx" ? x_ : y_;
    if (name_.find("avg") != std::string::npos)
      return one.isFinite() ? one.sum.value().over(count) : one.specialSum();
    if (pairs_ && name_ != "regr_sxx" && name_ != "regr_syy") return ofPairs(divisor);
    if (!one.isFinite()) return NAN;
    const ExactNumber deviations = spread(one.squares, one, one);
    return inRange(name_.starts_with("stddev") ? deviations.rootOver(divisor)
                                               : deviations.over(pairs_ ? count : divisor));
  }

  [[nodiscard]] std::optional<double> ofPairs(const ExactNumber& divisor) const {
    const ExactNumber count(count_);
    const ExactNumber xx = spread(x_.squares, x_, x_);
    const ExactNumber yy = spread(y_.squares, y_, y_);
    const ExactNumber xy = spread(products_, x_, y_);
    const bool of_products = name_ == "regr_sxy" || name_.starts_with("covar");
    const bool flat = y_.isFinite() && yy.sign() == 0;
    if (!of_products && ((x_.isFinite() && xx.sign() == 0) || (flat && name_ == "corr"))) return std::nullopt;
    if (flat && name_ == "regr_r2") return 1;
    if (!x_.isFinite() || !y_.isFinite()) return NAN;
    if (of_products) return inRange(xy.over(name_ == "regr_sxy" ? count : divisor));
    if (name_ == "corr") return xy.sign() * (xy * xy).rootOver(xx * yy);
    if (name_ == "regr_r2") return (xy * xy).over(xx * yy);
    return name_ == "regr_slope" ? xy.over(xx) : (y_.sum.value() * xx - x_.sum.value() * xy).over(count * xx);
  }

  const std::string& name_;
  bool single_;
  bool pairs_;
  bool squares_;
  std::int64_t count_ = 0;
  Moments y_;
  Moments x_;
  ExactSum products_;
};

// The state of kept.exact_total, which ends with its memory context.
struct FreshTotal {
  explicit FreshTotal(Oid function)
      : call{{query::Accumulation::Kind::Float, pg::call(get_func_name, function)}, ValueFormat(FLOAT8OID)} {
    Oid* types = nullptr;
    int count = 0;
    result_type = pg::call(get_func_signature, function, &types, &count);
    call.argument_type = count > 0 ? types[0] : InvalidOid;
    call.arguments.resize(count);
    total = makeFloatTotal(call);
  }

  CallInfo call;
  Oid result_type;
  std::unique_ptr<Total> total;
  MemoryContextCallback end{[](void* self) { delete static_cast<FreshTotal*>(self); }, this, nullptr};
};

}  // namespace

std::unique_ptr<Total> makeFloatTotal(const CallInfo& call) { return std::make_unique<FloatTotal>(call); }

}  // namespace kept::store

KEPT_FUNCTION(kept_exact_total_step) {
  using kept::store::FreshTotal;
  MemoryContext memory = nullptr;
  if (AggCheckCallContext(fcinfo, &memory) == 0 || PG_ARGISNULL(1) ||
      !kept::pg::CachedRow(AGGFNOID, PG_GETARG_DATUM(1)))
    kept::pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "kept.exact_total needs an aggregate function"});
  auto* state =
      PG_ARGISNULL(0) ? new FreshTotal(PG_GETARG_OID(1)) : kept::pg::as<FreshTotal>(PG_GETARG_POINTER(0));
  if (PG_ARGISNULL(0)) MemoryContextRegisterResetCallback(memory, &state->end);
  const Datum first = state->call.argument_type == FLOAT4OID
                          ? Float4GetDatum(static_cast<float>(PG_GETARG_FLOAT8(2)))
                          : PG_GETARG_DATUM(2);
  if (!PG_ARGISNULL(2) && !PG_ARGISNULL(3)) state->total->add(first, PG_GETARG_DATUM(3), 1);
  return PointerGetDatum(state);
}

KEPT_FUNCTION(kept_exact_total_result) {
  const auto* state = kept::pg::as<kept::store::FreshTotal>(PG_GETARG_POINTER(0));
  const std::optional<Datum> result = state->total->result();
  if (!result) PG_RETURN_NULL();
  return state->result_type == FLOAT4OID ? Float8GetDatum(DatumGetFloat4(*result)) : *result;
}
