// The running total of one aggregate call in one group. Values can be taken out as well as put in,
// and the result is the one that PostgreSQL would give, down to a numeric's display scale. Only for floats is
// it more exact.
#pragma once

#include <memory>
#include <optional>

#include "query/aggregates/aggregate_calls.hpp"
#include "row/packer.hpp"
#include "row/row_format.hpp"

struct SortSupportData;

namespace kept::store {

struct CallInfo {
  query::Accumulation accumulation;
  ValueFormat result_format;
  Oid argument_type = 0;                 // or its base type
  Oid element_type = 0;                  // of a result that is an array
  std::vector<std::size_t> arguments{};  // their positions in the input
  Oid order = 0;  // an operator: as the result sorts for min and max, and ascending for a percentile
  SortSupportData* support = nullptr;
  bool plain = false;  // its values can be compared with no guard
  bool descending = false;
  bool is_stored_in_order = false;
  bool counts_rows = true;  // as algebra::Totals::countsRows

  [[nodiscard]] int compare(Datum left, Datum right) const;
};

// Keeps its values in the memory context that is current during its calls.
class Total {
 public:
  virtual ~Total() = default;
  // As delta::GroupValues, for this call and group.
  using Values = FunctionRef<bool(std::optional<Datum> from, bool backward, delta::ValueVisitor)>;

  virtual void add(Datum value, Datum second, Weight weight) = 0;  // never a null
  [[nodiscard]] virtual std::optional<Datum> result() const = 0;
  // Whether only the group's other values can tell the result. `settle` looks it up there, if it can.
  [[nodiscard]] virtual bool stale() const { return false; }
  virtual void settle(Values /*values*/) {}
  virtual void save(Packer& writer) const = 0;
  virtual void load(Unpacker& reader, std::optional<Datum> result) = 0;
};

bool isSmall(const CallInfo& call);  // whether its total never saves more than a few words
std::unique_ptr<Total> makeTotal(const CallInfo& call);
std::unique_ptr<Total> makeNumericTotal(const CallInfo& call);
std::unique_ptr<Total> makeFloatTotal(const CallInfo& call);
std::unique_ptr<Total> makeIntervalTotal(const CallInfo& call);
std::unique_ptr<Total> makePercentile(const CallInfo& call);

__extension__ using WideInteger = __int128;
WideInteger integerOf(Datum value, Oid type);
Datum numericOf(WideInteger value);
Datum numericQuotient(Datum dividend, std::int64_t divisor);

}  // namespace kept::store
