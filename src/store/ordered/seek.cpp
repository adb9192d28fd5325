#include "store/ordered/seek.hpp"

#include <bit>

#include "store/ordered/run.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "funcapi.h"
#include "nodes/supportnodes.h"
}

namespace kept::store {
namespace {

constexpr std::size_t kFewestBytesAhead = 2048;
constexpr std::size_t kMostBytesAhead = 65536;

Seeks* current_seeks = nullptr;

}  // namespace

// Reads ahead, little at first, since the query may want only one row.
class Seeks::Cursor {
 public:
  explicit Cursor(OrderedState& state) : state_(state), layout_(state.layout()), ahead_(*layout_.format) {}

  // The arguments are the keys, `lows` lower bounds, and then the upper ones.
  void start(std::span<const NullableDatum> arguments, std::size_t lows, unsigned nonzero) {
    nonzero_ = nonzero;
    ahead_.clear();
    next_ = 0;
    copies_ = 0;
    more_ = false;
    most_bytes_ = kFewestBytesAhead;
    RowBuffer from(layout_.format->width());
    std::ranges::fill(from.nulls, true);
    for (std::size_t i = 0; i < layout_.keys.size(); ++i)
      from.set(layout_.key_positions[i], arguments[i].value, arguments[i].isnull);

    const std::span<const NullableDatum> bounds = arguments.subspan(layout_.keys.size());
    if (std::ranges::any_of(bounds, &NullableDatum::isnull)) return;
    has_end_ = bounds.size() > lows;
    takeTightest(bounds.first(lows), false, from);
    takeTightest(bounds.subspan(lows), true, end_);
    readAhead(from.row(), lows > 0 ? std::optional(OrderedState::kFirst) : std::nullopt);
  }

  // Null at the end. The row is valid until the next call.
  const Row* next() {
    if (copies_ == 0 && next_ == ahead_.size() && more_) {
      const delta::HeldEntry last = state_.hold(ahead_.last());
      most_bytes_ = std::min(2 * most_bytes_, kMostBytesAhead);
      readAhead(last->row, state_.tieOf(*last));
    }
    if (copies_ == 0) {
      if (next_ == ahead_.size()) return nullptr;
      const delta::Entry entry = ahead_[next_++];
      row_ = entry.row;
      copies_ = layout_.isWindow() || layout_.plan.as<algebra::Counts>() ? 1 : entry.number;
    }
    --copies_;
    return &row_;
  }

 private:
  void takeTightest(std::span<const NullableDatum> bounds, bool upper, RowBuffer& into) {
    for (const NullableDatum& bound : bounds) {
      const std::size_t position = layout_.order.front().position;
      bound_.set(position, bound.value, false);
      if (&bound == bounds.data() || state_.precedes({bound_.row(), 0}, {into.row(), 0}) == upper)
        into.set(position, bound.value, false);
    }
  }

  // It stops only where the index can take it up again.
  void readAhead(Row from, std::optional<std::int64_t> number) {
    ahead_.clear();
    next_ = 0;
    more_ = false;
    state_.scan(from, number, false, [&](const delta::Entry& entry) {
      if (has_end_ && state_.precedes({end_.row(), 0}, {entry.row, 0})) return false;
      for (unsigned bits = nonzero_; bits != 0; bits &= bits - 1) {
        if (entry.row.values[std::countr_zero(bits)] == 0) return true;
      }
      more_ = ahead_.bytes() >= most_bytes_ &&
              state_.precedes(state_.placeOf(ahead_.last()), state_.placeOf(entry));
      return !more_ && ahead_.add(entry);
    });
  }

  OrderedState& state_;
  const StateLayout& layout_;
  RowBuffer bound_{layout_.format->width()};
  RowBuffer end_{layout_.format->width()};
  bool has_end_ = false;
  unsigned nonzero_ = 0;
  Run ahead_;
  std::size_t most_bytes_ = 0;
  bool more_ = false;
  std::size_t next_ = 0;
  Row row_{};
  Weight copies_ = 0;  // of that, still to be given
};

Seeks::Seeks(FunctionRef<OrderedState&(int)> states) : states_(states), current_(current_seeks, this) {}

Seeks::~Seeks() = default;

Seeks::Cursor& Seeks::cursorOf(const void* call_site, int state) {
  if (current_seeks == nullptr)
    pg::raise({ERRCODE_INTERNAL_ERROR, "a state is sought outside of a change rule"});
  std::unique_ptr<Cursor>& cursor = current_seeks->cursors_[{call_site, state}];
  if (!cursor) cursor = std::make_unique<Cursor>(current_seeks->states_(state));
  return *cursor;
}

}  // namespace kept::store

// After a null come the state, the rows to expect, the number of lower bounds, and Seek::nonzero.
KEPT_FUNCTION(kept_seek) {
  using kept::store::Seeks;
  constexpr int kLeadingArguments = 5;
  if (SRF_IS_FIRSTCALL()) {
    Seeks::Cursor& cursor = Seeks::cursorOf(fcinfo->flinfo, PG_GETARG_INT32(1));
    cursor.start(std::span(fcinfo->args + kLeadingArguments, fcinfo->args + PG_NARGS()), PG_GETARG_INT32(3),
                 PG_GETARG_INT32(4));
    kept::pg::call(init_MultiFuncCall, fcinfo)->user_fctx = &cursor;
  }
  FuncCallContext* series = SRF_PERCALL_SETUP();
  const kept::Row* row = static_cast<Seeks::Cursor*>(series->user_fctx)->next();
  if (row != nullptr) SRF_RETURN_NEXT(series, PointerGetDatum(row));
  return kept::pg::guard([&]() -> Datum { SRF_RETURN_DONE(series); });
}

KEPT_FUNCTION(kept_seek_support) {
  auto* request = reinterpret_cast<SupportRequestRows*>(PG_GETARG_POINTER(0));
  if (!IsA(request, SupportRequestRows)) return PointerGetDatum(nullptr);
  const List* arguments = kept::pg::as<FuncExpr>(request->node)->args;
  request->rows = DatumGetFloat8(kept::pg::as<Const>(lthird(arguments))->constvalue);
  return PointerGetDatum(request);
}

// It cannot throw, and is called for each value.
extern "C" {
PGDLLEXPORT Datum kept_found_value(PG_FUNCTION_ARGS);
PG_FUNCTION_INFO_V1(kept_found_value);
Datum kept_found_value(PG_FUNCTION_ARGS) {
  const auto* row = reinterpret_cast<const kept::Row*>(PG_GETARG_POINTER(0));
  fcinfo->isnull = row->nulls[PG_GETARG_INT32(1)];
  return row->values[PG_GETARG_INT32(1)];
}
}
