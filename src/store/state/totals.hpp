// The running total of one aggregate call in one group. Values can be taken out as well as put in,
// and the result is always the one that PostgreSQL would give, down to a numeric's display scale.
#pragma once

#include <memory>
#include <optional>

#include "query/aggregate_calls.hpp"
#include "row/packer.hpp"
#include "row/row_format.hpp"

struct FmgrInfo;

namespace kept::store {

struct CallInfo {
  query::Accumulation accumulation;
  Oid argument_type;
  ValueFormat result_format;
  FmgrInfo* precedes = nullptr;  // for min and max
};

// Keeps its values in the memory context that is current during its calls.
class Total {
 public:
  virtual ~Total() = default;
  virtual void add(Datum value, Weight weight) = 0;  // never a null
  [[nodiscard]] virtual std::optional<Datum> result() const = 0;
  // Whether the result has left, so that only reading the group can tell the new one.
  [[nodiscard]] virtual bool stale() const { return false; }
  virtual void save(Packer& writer) const = 0;
  virtual void load(Unpacker& reader, std::optional<Datum> result) = 0;
};

std::unique_ptr<Total> makeTotal(const CallInfo& call);
std::unique_ptr<Total> makeNumericTotal(const CallInfo& call);

__extension__ using WideInteger = __int128;
WideInteger integerOf(Datum value, Oid type);
Datum numericOf(WideInteger value);
Datum numericQuotient(Datum dividend, std::int64_t divisor);

}  // namespace kept::store
