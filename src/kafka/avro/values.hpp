// Logical types as the text that PostgreSQL reads under any setting, and that to_jsonb gives in UTC.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kept::avro {

void appendInteger(std::string& out, std::int64_t value, std::size_t width = 0);
void appendHex(std::string& out, std::string_view bytes);
void appendDate(std::string& out, std::int64_t days);
void appendTime(std::string& out, std::int64_t count, std::int64_t per_second);
void appendTimestamp(std::string& out, std::int64_t count, std::int64_t per_second, bool zoned);
void appendDuration(std::string& out, std::string_view bytes);
void appendUuid(std::string& out, std::string_view bytes);
void appendDecimal(std::string& out, std::string_view bytes, std::size_t scale);

// The two's complement of a number's digits, whose point is ignored.
std::string decimalBytes(std::string_view text);

}  // namespace kept::avro
