// The decoder reads bytes and schemas from outside. Whatever they are, it gives cells or throws BadInput.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "kafka/avro/binary.hpp"
#include "kafka/avro/decoder.hpp"
#include "kafka/avro/values.hpp"

namespace kept::avro {
namespace {

constexpr const char* kLeafSchemas[] = {R"("null")",
                                        R"("boolean")",
                                        R"("int")",
                                        R"("long")",
                                        R"("float")",
                                        R"("double")",
                                        R"("string")",
                                        R"("bytes")",
                                        R"({"type":"int","logicalType":"date"})",
                                        R"({"type":"int","logicalType":"time-millis"})",
                                        R"({"type":"long","logicalType":"timestamp-millis"})",
                                        R"({"type":"long","logicalType":"local-timestamp-nanos"})",
                                        R"({"type":"bytes","logicalType":"decimal","precision":9,"scale":4})",
                                        R"({"type":"fixed","name":"u","size":16,"logicalType":"uuid"})",
                                        R"({"type":"fixed","name":"d","size":12,"logicalType":"duration"})",
                                        R"({"type":"enum","name":"e","symbols":["a","b"],"default":"a"})",
                                        R"({"type":"enum","name":"e","symbols":["c","b"]})",
                                        R"(["null","top"])"};
constexpr const char* kDefaults[] = {
    "null", "1", "1e999", "true", R"("a")", R"("\u00ff\ud83d\ude00")", "[]", "[1]", R"({"f0":{}})"};

class AvroFuzzer {
 public:
  explicit AvroFuzzer(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t count) { return random_() % count; }

  std::string record(const std::string& name, int depth) {
    std::string fields;
    for (std::size_t i = 0, count = 1 + below(4); i < count; ++i) {
      fields += std::string(i > 0 ? "," : "") + R"({"name":"f)" + std::to_string(i) +
                R"(","aliases":["f1"],"type":)";
      fields += schema(depth - 1);
      fields +=
          below(2) == 0 ? "}" : std::string(",\"default\":") + kDefaults[below(std::size(kDefaults))] + '}';
    }
    return R"({"type":"record","name":")" + name + R"(","fields":[)" + fields + "]}";
  }

  void encode(const Type& type, std::string& out, int depth = 0) {
    const auto number = static_cast<std::int64_t>(random_()) >> below(64);
    switch (type.kind) {
      case Kind::Null:
        return;
      case Kind::Boolean:
        return out.push_back(static_cast<char>(below(2)));
      case Kind::Int:
        return writeLong(
            out, type.logical == Logical::Time ? below(86'400'000) : static_cast<std::int32_t>(number));
      case Kind::Long:
        return writeLong(out, number);
      case Kind::Float:
        return writeReal(out, std::bit_cast<float>(static_cast<std::uint32_t>(random_())));
      case Kind::Double:
        return writeReal(out, std::bit_cast<double>(random_()));
      case Kind::String:
        return writeBytes(out, std::string_view("é\"\\\n{x}").substr(0, 2 + below(7)));
      case Kind::Bytes:
        return writeBytes(out, bytes(1 + below(20)));
      case Kind::Fixed:
        return static_cast<void>(out += bytes(type.size));
      case Kind::Enum:
        return writeLong(out, below(type.symbols.size()));
      case Kind::Record:
        for (const Field& field : type.fields) encode(*field.type, out, depth + 1);
        return;
      default:
        return encodeParts(type, out, depth + 1);
    }
  }

  std::string mutated(std::string text) {
    for (std::size_t edits = 1 + below(3); edits > 0; --edits) {
      const std::size_t place = below(text.size() + 1);
      const std::string others[] = {"", bytes(1 + below(2)), std::string(below(11), '\xFF'),
                                    text.substr(below(text.size() + 1), below(30))};
      text.replace(place, below(8) == 0 ? text.size() : below(3), others[below(std::size(others))]);
    }
    return text;
  }

 private:
  std::string schema(int depth) {
    switch (depth > 0 ? below(8) : 8) {
      case 0:
        return record("r" + std::to_string(depth), depth);
      case 1:
        return R"({"type":"array","items":)" + schema(depth - 1) + '}';
      case 2:
        return R"({"type":"map","values":)" + schema(depth - 1) + '}';
      case 3:
        return R"(["null",)" + std::string(kLeafSchemas[1 + below(std::size(kLeafSchemas) - 2)]) + ']';
      default:
        return kLeafSchemas[below(std::size(kLeafSchemas))];
    }
  }

  std::string bytes(std::size_t count) {
    std::string text(count, '\0');
    for (char& byte : text) byte = static_cast<char>(random_());
    return text;
  }

  // A union's first branch is null, which ends a recursion.
  void encodeParts(const Type& type, std::string& out, int depth) {
    const std::size_t choice = depth > 6 ? 0 : below(type.kind == Kind::Union ? type.parts.size() : 3);
    writeLong(out, static_cast<std::int64_t>(choice));
    if (type.kind == Kind::Union) return encode(*type.parts[choice], out, depth);
    for (std::size_t i = 0; i < choice; ++i) {
      if (type.kind == Kind::Map) writeBytes(out, "key");
      encode(*type.parts[0], out, depth);
    }
    if (choice > 0) writeLong(out, 0);
  }

  std::mt19937_64 random_;
};

Schema schemaFrom(const std::string& text) { return Schema(Json::array({Json::parse(text)})); }

// What it gives must be text, and JSON where the column is jsonb.
bool decodes(const Decoder& decoder, const Type& reader, const std::string& bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());  // so that ASan sees a read past the end
  std::vector<Cell> cells(reader.fields.size());
  try {
    decoder.decode({exact.data(), exact.size()}, cells.data());
  } catch (const BadInput&) {
    return false;
  }
  for (std::size_t i = 0; i < cells.size(); ++i) {
    requireText(cells[i].text);
    EXPECT_TRUE(!cells[i].null || reader.fields[i].type->nullable());
    const bool parsable =
        cells[i].text.size() < kMostValues / 10;  // a mutated count can give millions of nulls
    if (!cells[i].null && parsable && reader.fields[i].type->sqlType() == "jsonb") Json::parse(cells[i].text);
  }
  return true;
}

std::string complaintAbout(const std::string& schema, const std::string& bytes) {
  try {
    const Schema parsed = schemaFrom(schema);
    Cell cell;
    Decoder(parsed.root(), parsed.root(), Spread::Whole).decode(bytes, &cell);
    return "";
  } catch (const BadInput& error) {
    return error.what();
  }
}

TEST(Avro, SurvivesAnyBytesAndSchemas) {
  const unsigned seeds = std::getenv("KEPT_LONG_TESTS") != nullptr ? 10'000 : 60;
  unsigned refused = 0;
  unsigned resolved = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    AvroFuzzer fuzzer(seed);
    const std::string text = fuzzer.record("top", 3);
    const Schema writer = schemaFrom(text);
    const Decoder own(writer.root(), writer.root(), Spread::Fields);
    for (int round = 0; round < 10; ++round) {
      std::string bytes;
      fuzzer.encode(writer.root(), bytes);
      ASSERT_TRUE(decodes(own, writer.root(), bytes)) << text;
      for (int i = 0; i < 5; ++i) refused += decodes(own, writer.root(), fuzzer.mutated(bytes)) ? 0 : 1;
      std::optional<Schema> reader;
      std::optional<Decoder> other;
      try {
        reader.emplace(
            Json::array({Json::parse(round % 2 == 0 ? fuzzer.record("top", 2) : fuzzer.mutated(text))}));
        other.emplace(writer.root(), reader->root(), Spread::Fields);
      } catch (const BadInput&) {
        continue;
      }
      resolved += decodes(*other, reader->root(), bytes) ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 10 * seeds);
  EXPECT_GT(resolved, seeds / 10);
}

TEST(Avro, HoldsToItsLimits) {
  std::string count;
  writeLong(count, kMostValues + 1);
  EXPECT_EQ(complaintAbout(R"({"type":"array","items":"null"})", count + '\0'),
            "it has more than 10000000 values");
  EXPECT_EQ(complaintAbout(R"({"type":"record","name":"r","fields":[{"name":"r","type":"r"}]})", ""),
            "it is nested more than 100 deep");
  EXPECT_EQ(complaintAbout(std::string(100'000, '['), ""), "JSON is nested more than 400 deep");
  std::string decimal;
  writeBytes(decimal, std::string(kLongestDecimal + 1, 'x'));
  EXPECT_EQ(complaintAbout(kLeafSchemas[12], decimal), "a decimal is longer than 512 bytes");
  EXPECT_EQ(complaintAbout(R"("long")", std::string(10, '\xFF')), "a long has more than 64 bits");
}

TEST(Avro, ReadsTheDecimalsThatItWrites) {
  for (const std::string number :
       {"0.00", "1.27", "1.28", "-1.28", "-1.29", "-0.01", "123456789012345678901234567890.12"}) {
    std::string text;
    appendDecimal(text, decimalBytes(number), 2);
    EXPECT_EQ(text, number);
  }
  EXPECT_EQ(decimalBytes("-1.28"), "\x80");
}

}  // namespace
}  // namespace kept::avro
