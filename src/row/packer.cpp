#include "row/packer.hpp"

#include "pg/postgres.hpp"

namespace kept {

void raiseDamagedRecord() {
  pg::raise({ERRCODE_DATA_CORRUPTED, "a stored record is cut short", "", "REFRESH the view."});
}

std::string_view Unpacker::take(std::size_t size) {
  if (size > rest_.size()) raiseDamagedRecord();
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::uint64_t hashOf(std::string_view bytes) {
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(bytes.data()),
                             static_cast<int>(bytes.size()), 0);
}

Datum byteaOf(std::string_view bytes) {
  return PointerGetDatum(pg::call(cstring_to_text_with_len, bytes.data(), static_cast<int>(bytes.size())));
}

std::string_view bytesOf(Datum bytea) {
  const varlena* whole = pg::guard([&] { return PG_DETOAST_DATUM_PACKED(bytea); });
  return {VARDATA_ANY(whole), VARSIZE_ANY_EXHDR(whole)};
}

}  // namespace kept
