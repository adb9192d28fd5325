#include "store/totals/totals.hpp"

#include <array>

#include "pg/postgres.hpp"

extern "C" {
#include "utils/sortsupport.h"
}

namespace kept::store {
namespace {

using Kind = query::Accumulation::Kind;

class Count : public Total {
 public:
  void add(Datum /*value*/, Datum /*second*/, Weight weight) override { count_ += weight; }
  [[nodiscard]] std::optional<Datum> result() const override { return Int64GetDatum(count_); }
  void save(Packer& /*writer*/) const override {}
  void load(Unpacker& /*reader*/, std::optional<Datum> result) override {
    count_ = DatumGetInt64(result.value_or(0));
  }

 private:
  std::int64_t count_ = 0;
};

class IntegerSum : public Total {
 public:
  explicit IntegerSum(const CallInfo& call) : call_(call) {}

  void add(Datum value, Datum /*second*/, Weight weight) override {
    count_ += weight;
    sum_ += integerOf(value, call_.argument_type) * weight;
  }
  [[nodiscard]] std::optional<Datum> result() const override {
    if (count_ == 0) return std::nullopt;
    if (call_.accumulation.kind == Kind::Average) return numericQuotient(numericOf(sum_), count_);
    if (call_.argument_type == INT8OID) return numericOf(sum_);
    if (sum_ != static_cast<std::int64_t>(sum_))
      pg::raise({ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "sum out of range"});
    return Int64GetDatum(static_cast<std::int64_t>(sum_));
  }
  void save(Packer& writer) const override { writer << count_ << sum_; }
  void load(Unpacker& reader, std::optional<Datum> /*result*/) override {
    count_ = reader.next<std::int64_t>();
    sum_ = reader.next<WideInteger>();
  }

 private:
  const CallInfo& call_;
  std::int64_t count_ = 0;
  WideInteger sum_ = 0;
};

// bit_and, bit_or and bit_xor of integers. It counts the rows that have each bit.
class Bits : public Total {
 public:
  explicit Bits(const CallInfo& call) : name_(call.accumulation.name), type_(call.argument_type) {}

  void add(Datum value, Datum /*second*/, Weight weight) override {
    count_ += weight;
    const auto bits = static_cast<std::uint64_t>(integerOf(value, type_));
    for (std::size_t i = 0; i < ones_.size(); ++i) ones_[i] += (bits >> i & 1U) != 0 ? weight : 0;
  }
  // A narrow type's sign fills the upper bits, as it does in its Datum.
  [[nodiscard]] std::optional<Datum> result() const override {
    if (count_ == 0) return std::nullopt;
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < ones_.size(); ++i) {
      const bool set = name_ == "bit_and"  ? ones_[i] == count_
                       : name_ == "bit_or" ? ones_[i] > 0
                                           : ones_[i] % 2 != 0;
      bits |= std::uint64_t{set} << i;
    }
    return UInt64GetDatum(bits);
  }
  void save(Packer& writer) const override {
    writer << count_;
    for (const std::int64_t ones : ones_) writer << ones;
  }
  void load(Unpacker& reader, std::optional<Datum> /*result*/) override {
    reader >> count_;
    for (std::int64_t& ones : ones_) reader >> ones;
  }

 private:
  const std::string& name_;
  Oid type_;
  std::int64_t count_ = 0;
  std::array<std::int64_t, 64> ones_{};
};

// min, max, or with no order any value. It counts the rows that have the chosen value's very image.
// Where all rows are not counted, its count says only whether there may be any.
class Extreme : public Total {
 public:
  explicit Extreme(const CallInfo& call) : call_(call), count_(call.counts_rows ? 0 : 1) {}

  void add(Datum value, Datum /*second*/, Weight weight) override {
    if (call_.is_stored_in_order && ++added_ > kMostCompared) {
      best_.reset();
      copies_ = 0;
    }
    const int order = count_ == 0               ? -1
                      : !best_                  ? 1
                      : OidIsValid(call_.order) ? call_.compare(value, *best_)
                                                : 0;
    if (order == 0 && call_.result_format.sameImage(value, *best_)) {
      copies_ += weight;
    } else if (order < 0 && weight > 0) {
      if (best_) call_.result_format.free(*best_);
      best_ = call_.result_format.copy(value);
      copies_ = weight;
    }
    count_ = call_.counts_rows ? count_ + weight : 1;
  }
  [[nodiscard]] std::optional<Datum> result() const override { return count_ > 0 ? best_ : std::nullopt; }
  [[nodiscard]] bool stale() const override { return count_ != 0 && copies_ <= 0; }
  // No value precedes the one that left. The index before it holds only dead entries, which a transaction
  // that has deleted them would step over again and again.
  void settle(Values values) override {
    if (!OidIsValid(call_.order)) return;
    values(best_, call_.descending, [&](Datum value, Weight copies) {
      best_ = call_.result_format.copy(value);
      copies_ = copies;
      return false;
    });
    if (!call_.counts_rows && stale()) count_ = 0;
  }

  void save(Packer& writer) const override { writer << count_ << copies_; }
  void load(Unpacker& reader, std::optional<Datum> result) override {
    count_ = reader.next<std::int64_t>();
    copies_ = reader.next<std::int64_t>();
    if (result) best_ = call_.result_format.copy(*result);
  }

 private:
  static constexpr int kMostCompared = 1000;  // to look the result up afterwards is faster

  const CallInfo& call_;
  std::int64_t added_ = 0;
  std::optional<Datum> best_;
  std::int64_t count_;
  std::int64_t copies_ = 0;
};

}  // namespace

// Values of no decided collation fail only once two of them are compared, as they do in the query.
int CallInfo::compare(Datum left, Datum right) const {
  if (plain && support->comparator != nullptr) return ApplySortComparator(left, false, right, false, support);
  return pg::guard([&] {
    if (support->comparator == nullptr) PrepareSortSupportFromOrderingOp(order, support);
    return ApplySortComparator(left, false, right, false, support);
  });
}

WideInteger integerOf(Datum value, Oid type) {
  if (type == INT2OID) return DatumGetInt16(value);
  return type == INT4OID ? DatumGetInt32(value) : DatumGetInt64(value);
}

bool isSmall(const CallInfo& call) {
  const Kind kind = call.accumulation.kind;
  const Oid type = call.argument_type;
  return kind == Kind::Count || kind == Kind::Extreme || kind == Kind::AnyValue ||
         (kind == Kind::Sum && (type == INT2OID || type == INT4OID));
}

std::unique_ptr<Total> makeTotal(const CallInfo& call) {
  const Kind kind = call.accumulation.kind;
  if (kind == Kind::Count) return std::make_unique<Count>();
  if (kind == Kind::Extreme || kind == Kind::AnyValue) return std::make_unique<Extreme>(call);
  if (kind == Kind::Bits) return std::make_unique<Bits>(call);
  if (kind == Kind::Float) return makeFloatTotal(call);
  if (kind == Kind::Percentile) return makePercentile(call);
  if (call.argument_type == INTERVALOID) return makeIntervalTotal(call);
  if (kind == Kind::Variance || call.argument_type == NUMERICOID) return makeNumericTotal(call);
  return std::make_unique<IntegerSum>(call);
}

}  // namespace kept::store
