#include "kafka/avro/resolution.hpp"

#include <algorithm>
#include <charconv>

#include "kafka/avro/binary.hpp"

namespace kept::avro {
namespace {

constexpr int kDeepestResolution = 10 * kDeepestNesting;

std::string_view unqualified(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool namesMatch(const Type& writer, const Type& reader) {
  const auto matches = [&](const std::string& name) { return unqualified(name) == unqualified(writer.name); };
  return matches(reader.name) || std::ranges::any_of(reader.aliases, matches);
}

bool isPromoted(Kind from, Kind to) {
  return (from >= Kind::Int && from < to && to <= Kind::Double) ||
         (from == Kind::String && to == Kind::Bytes) || (from == Kind::Bytes && to == Kind::String);
}

// A number is read in the writer's unit or scale, so those may differ while no digit is lost.
bool meaningsMatch(const Type& writer, const Type& reader) {
  if (writer.logical == Logical::None || reader.logical == Logical::None) return true;
  return writer.logical == reader.logical && writer.scale <= reader.scale;
}

bool matchesExactly(const Type& writer, const Type& reader) {
  return writer.kind == reader.kind && namesMatch(writer, reader) && writer.size == reader.size &&
         meaningsMatch(writer, reader);
}

bool typesMatch(const Type& writer, const Type& reader) {
  return matchesExactly(writer, reader) ||
         (isPromoted(writer.kind, reader.kind) && meaningsMatch(writer, reader));
}

// The writer's own type goes before a promotion, which could round.
const Type* branchFor(const Type& writer, const Type& reader) {
  const auto same_name = [](const Type& a, const Type& b) {
    return a.name == b.name && matchesExactly(a, b);
  };
  for (const auto test : {+same_name, matchesExactly, typesMatch}) {
    for (const Type* branch : reader.parts) {
      if (test(writer, *branch)) return branch;
    }
  }
  return nullptr;
}

// Encodes a field's default, so that it is then read like any other value.
class DefaultWriter {
 public:
  std::string out;

  void write(const Type& type, const Json& value, int depth) {
    if (depth > kDeepestNesting || ++values_ > kMostValues / 100) throw std::length_error("it is too large");
    switch (type.kind) {
      case Kind::Null:
        return expect(value.is(Json::Kind::Null));
      case Kind::Boolean:
        expect(value.is(Json::Kind::Boolean));
        return out.push_back(value.scalar == "true" ? 1 : 0);
      case Kind::Int:
        expect(value.integer() == static_cast<std::int32_t>(value.integer()));
        [[fallthrough]];
      case Kind::Long:
        return writeLong(out, value.integer());
      case Kind::Float:
        return writeReal(out, real<float>(value));
      case Kind::Double:
        return writeReal(out, real<double>(value));
      case Kind::String:
        return writeBytes(out, value.text());
      case Kind::Bytes:
        return writeBytes(out, bytes(value));
      case Kind::Fixed:
        expect(bytes(value).size() == type.size);
        out += bytes(value);
        return;
      case Kind::Enum:
        expect(std::ranges::count(type.symbols, value.text()) > 0);
        return writeLong(out, std::ranges::find(type.symbols, value.text()) - type.symbols.begin());
      case Kind::Array:
      case Kind::Map:
        return writeItems(type, value, depth);
      case Kind::Record:
        return writeRecord(type, value, depth);
      case Kind::Union:
        return writeBranch(type, value, depth);
    }
  }

 private:
  static void expect(bool fits) {
    if (!fits) throw BadInput("it is not of the field's type");
  }

  template <class Real>
  static Real real(const Json& value) {
    const std::string& text = value.scalar;
    expect(value.is(Json::Kind::Number) || text == "NaN" || text == "Infinity" || text == "-Infinity");
    Real number = 0;
    expect(std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc());
    return number;
  }

  static std::string bytes(const Json& value) {
    std::string result;
    for (std::string_view rest = value.text(); !rest.empty();) {
      const char32_t code = takeCharacter(rest);
      expect(code < 256);
      result += static_cast<char>(code);
    }
    return result;
  }

  void writeItems(const Type& type, const Json& value, int depth) {
    expect(value.is(type.kind == Kind::Map ? Json::Kind::Object : Json::Kind::Array));
    if (!value.items.empty()) writeLong(out, static_cast<std::int64_t>(value.items.size()));
    for (std::size_t i = 0; i < value.items.size(); ++i) {
      if (type.kind == Kind::Map) writeBytes(out, value.names[i]);
      write(*type.parts[0], value.items[i], depth + 1);
    }
    writeLong(out, 0);
  }

  void writeRecord(const Type& type, const Json& value, int depth) {
    expect(value.is(Json::Kind::Object));
    for (const Field& field : type.fields) {
      const Json* given = value.find(field.name);
      expect(given != nullptr || field.fallback);
      write(*field.type, given != nullptr ? *given : *field.fallback, depth + 1);
    }
  }

  void writeBranch(const Type& type, const Json& value, int depth) {
    const std::size_t start = out.size();
    for (std::size_t branch = 0; branch < type.parts.size(); ++branch) {
      try {
        writeLong(out, static_cast<std::int64_t>(branch));
        return write(*type.parts[branch], value, depth);
      } catch (const BadInput&) {
        out.resize(start);
      }
    }
    expect(false);
  }

  std::size_t values_ = 0;
};

// For each of the writer's fields. A name goes before any alias.
std::vector<int> targetsOf(const Type& writer, const Type& reader) {
  std::map<std::string_view, std::size_t> unmatched;
  for (std::size_t i = 0; i < writer.fields.size(); ++i) unmatched[writer.fields[i].name] = i;
  std::vector<int> targets(writer.fields.size(), -1);
  std::vector<bool> matched(reader.fields.size());
  const auto match = [&](std::size_t target, const std::string& name) {
    const auto found = unmatched.find(name);
    if (matched[target] || found == unmatched.end()) return;
    targets[found->second] = static_cast<int>(target);
    matched[target] = true;
    unmatched.erase(found);
  };
  for (std::size_t i = 0; i < reader.fields.size(); ++i) match(i, reader.fields[i].name);
  for (std::size_t i = 0; i < reader.fields.size(); ++i) {
    for (const std::string& alias : reader.fields[i].aliases) match(i, alias);
  }
  return targets;
}

}  // namespace

const Reading* Resolution::resolve(const Type& writer, const Type& reader, int depth) {
  if (depth > kDeepestResolution) throw BadInput("the schema is nested too deeply");
  if (reader.kind == Kind::Union && writer.kind != Kind::Union) {
    if (const Type* branch = branchFor(writer, reader)) return resolve(writer, *branch, depth);
  }
  const auto [place, is_new] = readings_.try_emplace({&writer, &reader}, Reading{&writer, &reader});
  Reading& reading = place->second;
  if (!is_new) return &reading;
  if (writer.kind != Kind::Union && !typesMatch(writer, reader)) {
    reading.mismatch = "the writer's " + writer.describe() + " cannot be read as " + reader.describe();
    return &reading;
  }
  for (const Type* part : writer.parts)
    reading.parts.push_back(
        resolve(*part, writer.kind == Kind::Union ? reader : *reader.parts[0], depth + 1));
  for (const std::string& symbol : writer.symbols) {
    const bool known = &writer == &reader || std::ranges::count(reader.symbols, symbol) > 0;
    reading.symbols.push_back(known ? &symbol : reader.fallback ? &*reader.fallback : nullptr);
  }
  if (writer.kind == Kind::Record) resolveFields(reading, depth + 1);
  return &reading;
}

void Resolution::resolveFields(Reading& record, int depth) {
  const std::vector<Field>& wanted = record.reader->fields;
  const std::vector<int> targets = targetsOf(*record.writer, *record.reader);
  std::vector<bool> written(wanted.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const Type& type = *record.writer->fields[i].type;
    record.fields.push_back(
        {resolve(type, targets[i] < 0 ? type : *wanted[targets[i]].type, depth), targets[i]});
    if (targets[i] >= 0) written[targets[i]] = true;
  }
  for (std::size_t i = 0; i < wanted.size() && record.mismatch.empty(); ++i) {
    if (written[i]) continue;
    DefaultWriter preset;
    try {
      if (!wanted[i].fallback) throw BadInput("there is none");
      preset.write(*wanted[i].type, *wanted[i].fallback, 0);
    } catch (const std::exception& error) {
      record.mismatch =
          "the writer lacks field " + wanted[i].name + ", which needs a default: " + error.what();
    }
    record.fields.push_back(
        {resolve(*wanted[i].type, *wanted[i].type, depth), static_cast<int>(i), preset.out});
  }
}

}  // namespace kept::avro
