#include "kafka/avro/decoder.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "kafka/avro/binary.hpp"
#include "kafka/avro/values.hpp"

namespace kept::avro {
namespace {

// Where a value's text goes. A dropped one is checked no further than is needed to find its end.
enum class Style { Column, Element, Json, Dropped };

class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes) : input_(bytes) {}

  void finish() const {
    if (input_.left() != 0) throw BadInput(std::to_string(input_.left()) + " bytes follow the value");
  }

  // Steps into the branch that was written.
  const Reading& enter(const Reading& reading) {
    requireRoomFor(1);
    ++values_;
    if (!reading.mismatch.empty()) throw BadInput(reading.mismatch);
    return reading.writer->kind == Kind::Union ? enter(*reading.parts[index(reading.parts.size())]) : reading;
  }

  template <class Visit>
  void forEachField(const Reading& record, Visit visit) {
    for (const FieldReading& field : record.fields) {
      const Input resumed = input_;
      if (field.preset) input_ = Input(*field.preset);
      visit(field);
      if (field.preset) input_ = resumed;
    }
  }

  void readCell(const Reading& reading, bool as_json, Cell& cell) {
    const Reading& value = enter(reading);
    cell.text.clear();
    cell.null = value.writer->kind == Kind::Null;
    out_ = &cell.text;
    if (!cell.null) readEntered(value, as_json ? Style::Json : Style::Column, 1);
    checkSize();
    bytes_ += cell.text.size();
  }

  void drop(const Reading& reading) {
    out_ = &scratch_;
    read(reading, Style::Dropped, 1);
  }

 private:
  std::size_t index(std::size_t count) {
    const std::int64_t chosen = input_.readLong();
    if (chosen < 0 || std::cmp_greater_equal(chosen, count))
      throw BadInput("the index of a union or an enum is out of range");
    return chosen;
  }

  void requireRoomFor(std::uint64_t values) const {
    if (values > kMostValues - values_)
      throw BadInput("it has more than " + std::to_string(kMostValues) + " values");
  }

  void checkSize() const {
    if (bytes_ + out_->size() > kMostBytes)
      throw BadInput("it is larger than " + std::to_string(kMostBytes >> 20U) + " MB as text");
  }

  void read(const Reading& reading, Style style, int depth) {
    readEntered(enter(reading), style, depth);
    checkSize();
  }

  void readEntered(const Reading& value, Style style, int depth) {
    if (depth > kDeepestNesting)
      throw BadInput("it is nested more than " + std::to_string(kDeepestNesting) + " deep");
    switch (value.writer->kind) {
      case Kind::Null:
        return bare("null", style);
      case Kind::Boolean:
        return readBoolean(style);
      case Kind::Int:
        return integer(input_.readInt(), value, style);
      case Kind::Long:
        return integer(input_.readLong(), value, style);
      case Kind::Float:
        return real(input_.readReal<float>(), value, style);
      case Kind::Double:
        return real(input_.readReal<double>(), value, style);
      case Kind::Bytes:
      case Kind::String:
        return bytes(input_.readBytes(), value, style);
      case Kind::Fixed:
        return bytes(input_.take(value.writer->size), value, style);
      case Kind::Enum:
        return readSymbol(value, style);
      case Kind::Record:
        return readRecord(value, style, depth + 1);
      default:
        return readItems(value, style, depth + 1);
    }
  }

  void bare(std::string_view text, Style style) {
    if (style != Style::Dropped) *out_ += text;
  }

  void quoted(std::string_view text, Style style) {
    if (style == Style::Json) return appendQuoted(*out_, text);
    if (style != Style::Element) return bare(text, style);
    *out_ += '"';
    for (const char letter : text) {
      if (letter == '"' || letter == '\\') *out_ += '\\';
      *out_ += letter;
    }
    *out_ += '"';
  }

  void readBoolean(Style style) {
    const char byte = input_.take(1)[0];
    if (byte != 0 && byte != 1) throw BadInput("a boolean is neither 0 nor 1");
    bare(byte == 1 ? "true" : "false", style);
  }

  void readSymbol(const Reading& value, Style style) {
    const std::size_t chosen = index(value.symbols.size());
    if (value.symbols[chosen] == nullptr)
      throw BadInput(value.reader->describe() + " has no symbol " + value.writer->symbols[chosen] +
                     " and no default");
    quoted(*value.symbols[chosen], style);
  }

  // The type that has the unit or the scale.
  static const Type& measureOf(const Reading& value) {
    return value.writer->logical != Logical::None ? *value.writer : *value.reader;
  }

  void integer(std::int64_t number, const Reading& value, Style style) {
    if (style == Style::Dropped) return;
    const Logical logical = value.reader->logical;
    if (value.reader->kind == Kind::Float) return real(static_cast<float>(number), value, style);
    if (value.reader->kind == Kind::Double) return real(static_cast<double>(number), value, style);
    if (logical == Logical::None) return appendInteger(*out_, number);
    std::string text;
    if (logical == Logical::Date) {
      appendDate(text, number);
    } else if (logical == Logical::Time) {
      appendTime(text, number, measureOf(value).per_second);
    } else {
      appendTimestamp(text, number, measureOf(value).per_second, logical == Logical::Timestamp);
    }
    quoted(text, style);
  }

  void real(double number, const Reading& value, Style style) {
    if (!std::isfinite(number))
      return quoted(std::isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity", style);
    char text[32];
    const auto printed =
        value.reader->kind == Kind::Float
            ? std::to_chars(text, std::end(text), static_cast<float>(number), std::chars_format::general)
            : std::to_chars(text, std::end(text), number, std::chars_format::general);
    bare({text, printed.ptr}, style);
  }

  void bytes(std::string_view data, const Reading& value, Style style) {
    if (style == Style::Dropped) return;
    const Logical logical = value.reader->logical;
    if (value.reader->kind == Kind::String) {
      requireText(data);
      return quoted(data, style);
    }
    if (logical == Logical::Decimal) return appendDecimal(*out_, data, measureOf(value).scale);
    std::string text = logical == Logical::None ? "\\x" : "";
    (logical == Logical::None   ? appendHex
     : logical == Logical::Uuid ? appendUuid
                                : appendDuration)(text, data);
    quoted(text, style);
  }

  void readRecord(const Reading& record, Style style, int depth) {
    bare("{", style);
    bool first = true;
    forEachField(record, [&](const FieldReading& field) {
      if (field.target < 0 || style == Style::Dropped) return read(*field.value, Style::Dropped, depth);
      if (!std::exchange(first, false)) *out_ += ',';
      appendQuoted(*out_, record.reader->fields[field.target].name);
      *out_ += ':';
      read(*field.value, style, depth);
    });
    bare("}", style);
  }

  // A block's count is negative if its size in bytes follows.
  std::uint64_t blockCount() {
    const std::int64_t count = input_.readLong();
    const std::uint64_t values = count >= 0 ? count : 0 - static_cast<std::uint64_t>(count);
    requireRoomFor(values);
    if (count < 0) input_.readLong();
    return values;
  }

  void readItems(const Reading& value, Style style, int depth) {
    const bool map = value.writer->kind == Kind::Map;
    const bool braces = map || style == Style::Column;
    bare(braces ? "{" : "[", style);
    bool first = true;
    for (std::uint64_t left = blockCount(); left > 0; left = left > 1 ? left - 1 : blockCount()) {
      if (!std::exchange(first, false)) bare(",", style);
      if (map) {
        const std::string_view key = input_.readBytes();
        if (style != Style::Dropped) requireText(key);
        quoted(key, style);
        bare(":", style);
      }
      read(*value.parts[0], style == Style::Column ? Style::Element : style, depth);
    }
    bare(braces ? "}" : "]", style);
  }

  Input input_;
  std::string* out_ = nullptr;
  std::string scratch_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;  // of the cells that are done
};

}  // namespace

const Type* recordOf(const Type& type, Spread spread) {
  if (spread == Spread::Whole) return nullptr;
  const auto after = std::ranges::find(type.fields, "after", &Field::name);
  const Type* record = spread == Spread::Fields     ? &type
                       : after != type.fields.end() ? &after->type->withoutNull()
                                                    : nullptr;
  if (record == nullptr || record->kind != Kind::Record)
    throw BadInput(spread == Spread::Fields ? "it is no record" : "it has no record in a field \"after\"");
  return record;
}

Decoder::Decoder(const Type& writer, const Type& reader, Spread spread)
    : resolution_(writer, reader), spread_(spread) {
  if (const Type* record = recordOf(reader, spread)) {
    for (const Field& field : record->fields) as_json_.push_back(field.type->sqlType() == "jsonb");
  } else {
    as_json_.push_back(reader.sqlType() == "jsonb");
  }
}

bool Decoder::decode(std::string_view bytes, Cell* cells) const {
  MessageReader message(bytes);
  bool present = true;
  const auto readColumns = [&](const Reading& reading) {
    const Reading& record = message.enter(reading);
    present = record.writer->kind == Kind::Record;
    message.forEachField(record, [&](const FieldReading& field) {
      field.target < 0 ? message.drop(*field.value)
                       : message.readCell(*field.value, as_json_[field.target], cells[field.target]);
    });
  };
  if (spread_ == Spread::Whole) {
    message.readCell(resolution_.root(), as_json_[0], cells[0]);
  } else if (spread_ == Spread::Fields) {
    readColumns(resolution_.root());
  } else {
    const Reading& change = message.enter(resolution_.root());
    message.forEachField(change, [&](const FieldReading& field) {
      const bool after = field.target >= 0 && change.reader->fields[field.target].name == "after";
      after ? readColumns(*field.value) : message.drop(*field.value);
    });
  }
  message.finish();
  return present;
}

}  // namespace kept::avro
