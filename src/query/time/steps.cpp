// Follows the time outwards, from the clock through each function that is applied to it.
//
// Whoever samples a value as often as its Step says must see all of its steps. A local time jumps when clocks
// change, which cuts no step short only while the steps lie on whole minutes. So odd seconds may be added
// only to a time that is still steady.
#include "query/time/steps.hpp"

#include <array>
#include <cmath>
#include <string_view>

#include "pg/values/builtins.hpp"
#include "query/make.hpp"
#include "query/search/positions.hpp"
#include "query/time/clock.hpp"
#include "query/time_units.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "parser/parse_coerce.h"
#include "utils/datetime.h"
}

namespace kept::query {
namespace {

struct Motion {
  Step step{};         // whose shortest is zero while the value moves all the time
  bool steady = true;  // it has never jumped, nor turned back
  double unit = 0;     // for a number that counts the time, the microseconds in one
};

std::optional<Motion> motionOf(const Node* node);

bool isAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// What stands in double quotes is printed as it is.
bool printsSeconds(std::string_view format) {
  std::string patterns;
  bool quoted = false;
  for (std::size_t i = 0; i < format.size(); ++i) {
    if (format[i] == '\\' && (quoted || format.substr(i + 1).starts_with('"'))) {
      ++i;
    } else if (format[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      patterns += static_cast<char>(pg_ascii_tolower(static_cast<unsigned char>(format[i])));
    }
  }
  return std::ranges::any_of(std::array{"ss", "ms", "us", "ff"}, [&](const char* pattern) {
    return patterns.find(pattern) != std::string::npos;
  });
}

// One built-in function, applied to a value that moves.
class Application {
 public:
  Application(const Node* call, const List* arguments, int moving, Motion motion)
      : call_(call), arguments_(arguments), moving_(moving), motion_(motion) {}

  std::optional<Motion> of(std::string_view name) {
    if (motion_.unit > 0) return result(ofNumber(name));
    if (isAmong(name, {"date", "timestamp", "timestamptz", "time", "timetz", "interval"}))
      return result(cast(name));
    if (name == "timezone") return result(moving_ == 1 && takes(argument(0)) && jump());
    if (name == "date_trunc") return result(moving_ == 1 && truncation());
    if (name == "extract" || name == "date_part") return result(moving_ == 1 && field());
    if (name == "date_bin") return result(moving_ == 1 && bin());
    if (name == "to_char") return result(moving_ == 0 && printed());
    const bool shifts = name.ends_with("_pl_interval") || name.ends_with("_mi_interval") ||
                        name.starts_with("interval_pl_") ||
                        isAmong(name, {"date_pli", "date_mii", "date_add", "date_subtract"});
    return result(shifts && shift());
  }

 private:
  [[nodiscard]] std::optional<Motion> result(bool known) const {
    return known ? std::optional(motion_) : std::nullopt;
  }
  [[nodiscard]] const Node* argument(int position) const {
    return pg::as<Node>(list_nth(arguments_, position));
  }
  [[nodiscard]] bool stepsSlowly() const { return motion_.step.shortest == kMinute; }

  bool jump() {
    motion_.steady = false;
    return true;
  }

  bool stepBy(double microseconds) {
    motion_.step.shortest =
        std::max(motion_.step.shortest, static_cast<Timestamp>(std::min<double>(microseconds, kMinute)));
    motion_.unit = 0;
    return jump();
  }

  // A row's own time would give nearly every row steps of its own.
  bool takes(const Node* other) {
    if (isFixed(other)) return true;
    const auto is_own_time = [](Node* node, int depth) {
      return depth == 0 && IsA(node, Var) && pg::call(TypeCategory, typeOf(node)) == TYPCATEGORY_DATETIME;
    };
    motion_.step.by_row = true;
    return motion_.step.shortest == 0 && !readsClockParameter(other) && !pg::contains(other, is_own_time) &&
           !pg::call(expression_returns_set, pg::as<Node>(other));
  }

  // A second argument is a precision to round to, or a time of day.
  bool cast(std::string_view name) {
    if (list_length(arguments_) > 1)
      return moving_ == 0 && isFixed(argument(1)) && (motion_.steady || stepsSlowly());
    return name == "date" ? stepBy(kMinute) : jump();
  }

  bool truncation() {
    const auto unit = timeUnitOf(argument(0));
    if (!unit || (list_length(arguments_) > 2 && !takes(argument(2)))) return false;
    return isUnderAMinute(*unit) || stepBy(kMinute);
  }

  bool field() {
    const auto unit = timeUnitOf(argument(0));
    if (!unit || stepsSlowly()) return unit.has_value();
    if (*unit != DTK_EPOCH) return !isUnderAMinute(*unit) && *unit != DTK_JULIAN && stepBy(kMinute);
    motion_.unit = USECS_PER_SEC;
    return motion_.steady;
  }

  bool printed() {
    const Const* format = fixedValueOf(argument(1));
    if (format == nullptr) return false;
    const char* pattern = pg::guard([&] { return TextDatumGetCString(format->constvalue); });
    return (stepsSlowly() || !printsSeconds(pattern)) && stepBy(kMinute);
  }

  bool bin() {
    const Const* stride = fixedValueOf(argument(0));
    const Const* origin = fixedValueOf(argument(2));
    const auto moving_origin = stepOf(argument(2));
    if (stride == nullptr || (origin == nullptr && (!moving_origin || moving_origin->shortest < kMinute)))
      return false;
    motion_.step.by_row = motion_.step.by_row || (moving_origin && moving_origin->by_row);
    const double length = positionOf(stride->constvalue, INTERVALOID);
    const bool on_minutes = std::fmod(length, kMinute) == 0 &&
                            (origin == nullptr || DatumGetTimestamp(origin->constvalue) % kMinute == 0);
    return length >= USECS_PER_SEC && (motion_.steady || on_minutes) && stepBy(length);
  }

  bool shift() {
    if (moving_ > 1 || typeOf(argument(moving_)) == INTERVALOID || !takes(argument(1 - moving_)) ||
        (list_length(arguments_) > 2 && !takes(argument(2))))
      return false;
    const Const* amount = stepsSlowly() ? nullptr : fixedValueOf(argument(1 - moving_));
    if (amount == nullptr) return (stepsSlowly() || motion_.step.by_row) && jump();
    const Interval* span = DatumGetIntervalP(amount->constvalue);
    motion_.steady = motion_.steady && span->month == 0 && span->day == 0;
    return motion_.steady || span->time % kMinute == 0;
  }

  // As in floor(extract(epoch FROM now()) / 3600).
  bool ofNumber(std::string_view name) {
    bool rounds = typeOf(call_) == INT4OID || typeOf(call_) == INT8OID;
    if (list_length(arguments_) == 1) {
      if (!isAmong(name, {"numeric", "float8", "int4", "int8", "floor", "ceil", "ceiling", "trunc", "round"}))
        return false;
      rounds = name != "numeric" && name != "float8";
    } else {
      const bool divides = isAmong(name, {"numeric_div", "float8div", "int4div", "int8div", "int84div"});
      const Const* divisor = divides && moving_ == 0 ? fixedValueOf(argument(1)) : nullptr;
      if (divisor == nullptr) return false;
      motion_.unit *= std::abs(positionOf(divisor->constvalue, divisor->consttype));
    }
    return rounds && motion_.unit >= kMinute ? stepBy(kMinute) : motion_.unit > 0;
  }

  const Node* call_;
  const List* arguments_;
  int moving_;  // the position of the first argument that reads the time
  Motion motion_;
};

std::optional<Motion> motionOf(const Node* node) {
  pg::checkStackDepth();
  if (isClockParameter(node)) return Motion{};
  if (IsA(node, RelabelType)) return motionOf(withoutRelabels(node));
  const auto [function, arguments] = callIn(node);
  if (!OidIsValid(function) || !pg::isBuiltIn(function)) return std::nullopt;
  for (int position = 0; position < list_length(arguments); ++position) {
    const auto* argument = pg::as<Node>(list_nth(arguments, position));
    if (!readsClockParameter(argument)) continue;
    const auto motion = motionOf(argument);
    if (!motion) break;
    return Application(node, arguments, position, *motion).of(pg::call(get_func_name, function));
  }
  return std::nullopt;
}

}  // namespace

std::optional<Step> stepOf(const Node* node) {
  const auto motion = motionOf(node);
  return motion && motion->step.shortest > 0 ? std::optional(motion->step) : std::nullopt;
}

bool isSlowStep(const Node* node) { return stepOf(node).value_or(Step{}).shortest == kMinute; }

std::optional<std::vector<Node*>> stepsIn(const void* tree) {
  std::vector<Node*> values;
  bool in_steps = true;
  pg::walk(tree, [&](Node* node, int /*depth*/) {
    const auto step = in_steps ? stepOf(node) : std::nullopt;
    if (step) values.push_back(node);
    in_steps = in_steps && !isClockParameter(node) && !(step && step->by_row);
    return in_steps && !step;
  });
  return in_steps ? std::optional(values) : std::nullopt;
}

}  // namespace kept::query
