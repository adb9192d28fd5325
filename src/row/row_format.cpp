// An image is a byte for each column that says whether it is null, a word for each column with its
// value or the offset of its value, and then the values that are passed by reference.
#include "row/row_format.hpp"

#include "row/composite.hpp"
#include "row/packed_records.hpp"
#include "row/packer.hpp"

#include <numeric>
#include <span>

#include "pg/postgres.hpp"

extern "C" {
#include "utils/datum.h"
}

namespace kept {
namespace {

std::size_t padded(std::size_t bytes) { return (bytes + 7) & ~std::size_t{7}; }

// The types of a variadic function's arguments, found once for each call site.
const ValueFormat* argumentFormats(FunctionCallInfo fcinfo) {
  if (fcinfo->flinfo->fn_extra == nullptr) {
    const pg::InContext in_call_site(fcinfo->flinfo->fn_mcxt);
    auto* formats = pg::allocate<ValueFormat>(PG_NARGS());
    for (int i = 0; i < PG_NARGS(); ++i)
      new (formats + i) ValueFormat(pg::call(get_fn_expr_argtype, fcinfo->flinfo, i));
    fcinfo->flinfo->fn_extra = formats;
  }
  return static_cast<const ValueFormat*>(fcinfo->flinfo->fn_extra);
}

}  // namespace

ValueFormat::ValueFormat(Oid type) {
  pg::call(get_typlenbyval, type, &length_, &by_value_);
  if (length_ == -1 && kept::holdsRows(type)) composite_ = type;
}

std::string_view ValueFormat::decodedBytes(Datum value) const {
  char* pointer = DatumGetPointer(value);
  if (length_ == -1) return {VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer)};
  return {pointer, length_ > 0 ? static_cast<std::size_t>(length_) : std::strlen(pointer) + 1};
}

void ValueFormat::withBytes(Datum value, FunctionRef<void(std::string_view)> use) const {
  if (by_value_) {
    const Datum word = normalized(value);
    return use({reinterpret_cast<const char*>(&word), sizeof(word)});
  }
  char* pointer = DatumGetPointer(value);
  if (length_ != -1 ||
      (!OidIsValid(composite_) && !VARATT_IS_EXTERNAL(pointer) && !VARATT_IS_COMPRESSED(pointer)))
    return use(decodedBytes(value));
  const pg::Arena scratch("pg_kept value");
  use([&] {
    const pg::InContext in_scratch(scratch);
    return bytesOf(OidIsValid(composite_) ? canonicalValue(value, composite_) : value);
  }());
}

void ValueFormat::withPortableBytes(Datum value, FunctionRef<void(std::string_view)> use) const {
  if (!holdsRows()) return withBytes(value, use);
  const pg::Arena scratch("pg_kept value");
  use([&] {
    const pg::InContext in_scratch(scratch);
    return packRecords(value, composite_);
  }());
}

std::uint64_t ValueFormat::hashOfBytes(Datum value) const {
  std::uint64_t result = 0;
  withPortableBytes(value, [&](std::string_view bytes) { result = hashOf(bytes); });
  return result;
}

bool ValueFormat::sameBytes(Datum left, Datum right) const {
  bool same = false;
  withBytes(left, [&](std::string_view first) {
    withBytes(right, [&](std::string_view second) { same = first == second; });
  });
  return same;
}

Datum ValueFormat::fromBytes(std::string_view bytes) const {
  if (length_ == -1) return byteaOf(bytes);
  if (!by_value_)
    return pg::call(datumCopy, PointerGetDatum(bytes.data()), false, static_cast<int>(bytes.size()));
  Datum word = 0;
  std::memcpy(&word, bytes.data(), std::min(bytes.size(), sizeof(word)));
  return word;
}

Datum ValueFormat::copy(Datum value) const {
  if (!by_value_) withBytes(value, [&](std::string_view bytes) { value = fromBytes(bytes); });
  return value;
}

void ValueFormat::free(Datum copy) const {
  if (!by_value_) pfree(DatumGetPointer(copy));
}

RowFormat::RowFormat(ColumnTypes types)
    : types_(std::move(types)), all_(types_.size()), first_word_(padded(types_.size())) {
  for (const ColumnType& type : types_) by_value_ = values_.emplace_back(type.type).by_value_ && by_value_;
  std::iota(all_.begin(), all_.end(), 0);
}

// These two copy what they loop over to locals, since a write through a char might change any of it.
void RowFormat::encode(Row row, std::string& image) const {
  const std::span<const ValueFormat> formats = values_;
  if (const std::size_t size = first_word_ + sizeof(Datum) * formats.size(); image.size() != size)
    image.resize(size);
  char* const nulls = image.data();
  char* const words = nulls + first_word_;
  if (!formats.empty()) std::memset(words - sizeof(Datum), 0, sizeof(Datum));
  for (std::size_t i = 0; i < formats.size(); ++i) {
    const Datum word = row.nulls[i] ? 0 : formats[i].normalized(row.values[i]);
    nulls[i] = static_cast<char>(row.nulls[i]);
    std::memcpy(words + sizeof(Datum) * i, &word, sizeof(word));
  }
  if (!by_value_) appendReferenced(row, image);
}

void RowFormat::appendReferenced(Row row, std::string& image) const {
  for (std::size_t i = 0; i < width(); ++i) {
    const ValueFormat& format = values_[i];
    if (row.nulls[i] || format.by_value_) continue;
    const Datum offset = image.size();
    std::memcpy(&image[first_word_ + sizeof(Datum) * i], &offset, sizeof(offset));
    format.withBytes(row.values[i], [&](std::string_view bytes) {
      const std::size_t header = format.length_ == -1 ? VARHDRSZ : 0;
      image.resize(offset + padded(header + bytes.size()));
      if (header > 0) SET_VARSIZE(&image[offset], header + bytes.size());
      std::memcpy(&image[offset + header], bytes.data(), bytes.size());
    });
  }
}

void RowFormat::decode(const char* image, RowBuffer& row) const {
  const std::span<const ValueFormat> formats = values_;
  const auto* words = reinterpret_cast<const Datum*>(image + first_word_);
  Datum* const values = row.values.data();
  bool* const nulls = row.nulls.data();
  for (std::size_t i = 0; i < formats.size(); ++i) {
    values[i] = formats[i].by_value_ ? words[i] : PointerGetDatum(image + words[i]);
    nulls[i] = image[i] != 0;
  }
}

std::uint64_t RowFormat::hash(Row row, const std::vector<std::size_t>& columns) const {
  std::uint64_t result = 0;
  for (const std::size_t column : columns)
    result = combineHashes(result, row.nulls[column] ? 0 : values_[column].hash(row.values[column]));
  return result;
}

bool RowFormat::same(Row left, Row right, const std::vector<std::size_t>& columns) const {
  return std::all_of(columns.begin(), columns.end(), [&](std::size_t i) {
    return left.nulls[i] == right.nulls[i] &&
           (left.nulls[i] || values_[i].sameImage(left.values[i], right.values[i]));
  });
}

}  // namespace kept

KEPT_FUNCTION(kept_row_hash) {
  const auto* formats = kept::argumentFormats(fcinfo);
  std::uint64_t hash = 0;
  for (int i = 0; i < PG_NARGS(); ++i)
    hash = kept::combineHashes(hash, PG_ARGISNULL(i) ? 0 : formats[i].hash(PG_GETARG_DATUM(i)));
  return UInt64GetDatum(hash);
}

KEPT_FUNCTION(kept_row_image) {
  const auto* formats = kept::argumentFormats(fcinfo);
  std::string image;
  for (int i = 0; i < PG_NARGS(); ++i) {
    if (!PG_ARGISNULL(i)) {
      formats[i].withPortableBytes(PG_GETARG_DATUM(i), [&](std::string_view bytes) {
        (image += std::to_string(bytes.size()) + ':') += bytes;
      });
    }
    image += ',';
  }
  return kept::byteaOf(image);
}
