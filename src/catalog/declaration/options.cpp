#include "catalog/declaration/options.hpp"

#include <array>
#include <initializer_list>

#include "catalog/columns.hpp"
#include "catalog/declaration/bindings.hpp"
#include "pg/extension_settings.hpp"
#include "pg/names.hpp"
#include "pg/postgres.hpp"
#include "pg/values/interval.hpp"

namespace kept::catalog {
namespace {

constexpr double kLongestInterval = 366.0 * USECS_PER_DAY;

// A value as the user gave it. Each reading puts its usual spelling in `text`.
struct Value {
  const std::string& option;
  std::string text;

  [[noreturn]] void refuse(const std::string& valid) const {
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE,
               "invalid value for option \"kept." + option + "\": \"" + text + '"', "",
               "Valid values are " + valid + "."});
  }

  bool boolean() {
    bool value = false;
    if (!parse_bool(text.c_str(), &value)) refuse("true and false");
    text = value ? "true" : "false";
    return value;
  }

  template <class Choice>
  Choice oneOf(std::initializer_list<std::pair<std::string_view, Choice>> choices) {
    std::vector<std::string> valid;
    for (const auto& [name, choice] : choices) {
      const std::string word(name);
      valid.push_back(pg::quoteLiteral(word));
      if (pg_strcasecmp(word.c_str(), text.c_str()) != 0) continue;
      text = word;
      return choice;
    }
    refuse(pg::join(valid));
  }

  [[nodiscard]] std::string name() const {
    if (text.empty() || text.size() >= NAMEDATALEN) refuse("names of 1 to 63 bytes");
    return text;
  }

  [[nodiscard]] std::string relationName() const {
    if (!isRelationName(text)) refuse("names of materialized views, with or without a schema");
    return text;
  }

  std::int64_t microseconds() {
    const double length = intervalLength();
    if (length < 0 || length > kLongestInterval) refuse("intervals from 0 to 1 year, such as '5 s'");
    const auto value = static_cast<std::int64_t>(length);
    if (value % USECS_PER_SEC == 0) {
      text = std::to_string(value / USECS_PER_SEC) + " s";
    } else {
      text = value % 1000 == 0 ? std::to_string(value / 1000) + " ms" : std::to_string(value) + " us";
    }
    return value;
  }

  // Negative for a text that is no interval.
  [[nodiscard]] double intervalLength() const {
    try {
      return pg::microsecondsIn(pg::guard([&] {
        return DirectFunctionCall3(interval_in, CStringGetDatum(text.c_str()), ObjectIdGetDatum(InvalidOid),
                                   Int32GetDatum(-1));
      }));
    } catch (const pg::Error& error) {
      if (ERRCODE_TO_CATEGORY(error.code()) != ERRCODE_DATA_EXCEPTION) throw;
      return -1;  // the caller raises in turn
    }
  }
};

struct Option {
  const char* name;
  void (*set)(Declaration&, Value&);  // null for those that are not stored as given
};

constexpr std::array kOptions{
    Option{"schema", nullptr},
    Option{"maintain",
           [](Declaration& view, Value& value) {
             view.maintain = value.oneOf<Maintain>(
                 {{kAsync.name, kAsync}, {kImmediate.name, kImmediate}, {kManual.name, kManual}});
           }},
    Option{"assert_not_null", nullptr},
    Option{"freeze", nullptr},
    Option{"enforce_keys", [](Declaration& view, Value& value) { view.enforce_keys = value.boolean(); }},
    Option{"require_incremental",
           [](Declaration& view, Value& value) { view.require_incremental = value.boolean(); }},
    Option{"max_lag", [](Declaration& view, Value& value) { view.max_lag = value.microseconds(); }},
    Option{"refresh_every",
           [](Declaration& view, Value& value) {
             const Value given = value;
             view.refresh_every = value.microseconds();
             if (view.refresh_every == 0) given.refuse("intervals above 0, such as '5 min'");
           }},
    Option{"tick",
           [](Declaration& view, Value& value) {
             const double length = value.intervalLength();
             if (length < USECS_PER_SEC || length > kLongestInterval)
               value.refuse("intervals from 1 second to 1 year, such as '1 min'");
             view.tick = value.microseconds();
           }},
    Option{"worker", [](Declaration& view, Value& value) { view.worker = value.name(); }},
    Option{"old_rows",
           [](Declaration& view, Value& value) {
             view.old_rows = value.oneOf<OldRows>({{"wal", OldRows::Wal}, {"map", OldRows::Map}});
           }},
    Option{"security_invoker",
           [](Declaration& view, Value& value) { view.security_invoker = value.boolean(); }},
    Option{"on_error",
           [](Declaration& view, Value& value) {
             view.on_error = value.oneOf<OnError>({{"raise", OnError::Raise}, {"keep", OnError::Keep}});
           }},
    Option{"settings", nullptr},
    Option{"partition_by", nullptr},
    Option{"notify", [](Declaration& view, Value& value) { view.notify = value.name(); }},
    Option{"history", [](Declaration& view, Value& value) { view.history = value.microseconds(); }},
    Option{"replaces", [](Declaration& view, Value& value) { view.replaces = value.relationName(); }},
    Option{"add_columns", [](Declaration& view, Value& value) { view.add_columns = value.boolean(); }},
};

// Any role may set each of these, so a label that names one gives its writer nothing new.
constexpr std::array kPinnedSettings{
    "TimeZone",
    "timezone_abbreviations",
    "DateStyle",
    "IntervalStyle",
    "extra_float_digits",
    "bytea_output",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "default_text_search_config",
    "xmlbinary",
    "xmloption",
    "array_nulls",
    "quote_all_identifiers",
};

// As the list spells it, or null.
const char* findPinned(const std::string& name) {
  const auto* found = std::ranges::find_if(
      kPinnedSettings, [&](const char* setting) { return pg_strcasecmp(setting, name.c_str()) == 0; });
  return found != kPinnedSettings.end() ? *found : nullptr;
}

const Option* findOption(const std::string& name) {
  const auto* found =
      std::ranges::find_if(kOptions, [&](const Option& option) { return name == option.name; });
  return found != kOptions.end() ? found : nullptr;
}

}  // namespace

bool isOption(const std::string& name) { return findOption(name) != nullptr; }

bool isStoredOption(const std::string& name) { return isOption(name) && findOption(name)->set != nullptr; }

void requireOption(const std::string& name) {
  if (isOption(name)) return;
  const auto valid =
      mapped(kOptions, [](const Option& option) { return std::string("kept.") + option.name; });
  pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "unrecognized option \"kept." + name + '"', "",
             "Valid options are " + pg::join(valid) + "."});
}

void setOption(Declaration& declaration, const std::string& name, const std::string& value) {
  requireOption(name);
  const auto set = findOption(name)->set;
  if (set == nullptr) pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, '"' + name + "\" is not a stored option"});
  Value given{name, value};
  set(declaration, given);
  declaration.options[name] = given.text;
}

void resetOption(Declaration& declaration, const std::string& name) {
  requireOption(name);
  Declaration rest{.declared = declaration.declared,
                   .keys = declaration.keys,
                   .settings = declaration.settings,
                   .not_null = declaration.not_null,
                   .frozen = declaration.frozen,
                   .fields = declaration.fields,
                   .sinks = declaration.sinks,
                   .populated = declaration.populated};
  for (const auto& [other, value] : declaration.options) {
    if (other != name) setOption(rest, other, value);
  }
  declaration = std::move(rest);
}

bool booleanOption(const std::string& name, const std::string& value) { return Value{name, value}.boolean(); }

pg::Settings currentSettings() {
  pg::Settings settings = pg::changedExtensionSettings();
  for (const char* name : kPinnedSettings)
    settings.emplace_back(name, pg::call(GetConfigOption, name, false, false));
  std::ranges::sort(settings);
  return settings;
}

bool isPinnedSetting(const std::string& name) { return findPinned(name) != nullptr; }

void pinSetting(Declaration& declaration, const std::string& name, const std::string& value) {
  const char* known = findPinned(name);
  for (const auto& setting : pg::extensionDefaults()) {
    if (pg_strcasecmp(setting.first.c_str(), name.c_str()) == 0) known = setting.first.c_str();
  }
  if (known == nullptr) {
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "setting \"" + name + "\" cannot be pinned", "",
               "A view pins " + pg::join({kPinnedSettings.begin(), kPinnedSettings.end()}) +
                   ", and the thresholds of pg_trgm."});
  }
  std::erase_if(declaration.settings, [&](const auto& setting) { return setting.first == known; });
  declaration.settings.emplace_back(known, value);
  std::ranges::sort(declaration.settings);
}

void checkSettings(const pg::Settings& settings) {
  for (const auto& [name, value] : settings) {
    pg::call(set_config_option, name.c_str(), value.c_str(), PGC_USERSET, PGC_S_TEST, GUC_ACTION_SET, false,
             ERROR, false);
  }
}

}  // namespace kept::catalog
