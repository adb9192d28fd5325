#include "row/row_bag.hpp"

#include "pg/process/memory_budget.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/tablespace.h"
#include "port/pg_bswap.h"
}

namespace kept {

namespace {

std::size_t bytes_in_all_bags = 0;

// The first column's leading bytes, and the hashes of the first two.
SortKey keyOf(const RowFormat& format, Row row) {
  std::uint64_t leading = 0;
  std::uint64_t hashes = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(format.width(), 2); ++i) {
    hashes <<= 32U;
    if (row.nulls[i]) continue;
    const ValueFormat& value = format.value(i);
    const std::uint64_t number = pg_hton64(row.values[i]);
    const std::string_view bytes =
        value.byValue() ? std::string_view(reinterpret_cast<const char*>(&number), sizeof(number))
                        : value.decodedBytes(row.values[i]);
    if (i == 0) bytes.copy(reinterpret_cast<char*>(&leading), sizeof(leading));
    hashes |=
        hash_bytes(reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  }
  return SortKey() << std::uint64_t{pg_ntoh64(leading)} << hashes;
}

}  // namespace

RowBag::Table::Table() : memory("pg_kept change"), entries(&memory), slots(16, 0, &memory) {}

RowBag::RowBag(std::shared_ptr<const RowFormat> format) : format_(std::move(format)) {}

RowBag::~RowBag() { bytes_in_all_bags -= accounted_; }

void RowBag::add(Row row, Weight weight) {
  if (weight == 0) return;
  if (!table_) table_.emplace();
  format_->encode(row, image_);
  const auto length = static_cast<std::uint32_t>(image_.size());
  const std::uint32_t hash =
      hash_bytes(reinterpret_cast<const unsigned char*>(image_.data()), static_cast<int>(length));
  const std::size_t mask = table_->slots.size() - 1;
  std::size_t slot = hash & mask;
  for (; table_->slots[slot] != 0; slot = (slot + 1) & mask) {
    Entry& entry = table_->entries[table_->slots[slot] - 1];
    if (entry.hash != hash || entry.length != length || std::memcmp(entry.image, image_.data(), length) != 0)
      continue;
    size_ += entry.weight == 0 ? 1 : 0;
    entry.weight += weight;
    size_ -= entry.weight == 0 ? 1 : 0;
    return;
  }
  char* kept = table_->memory.take(length);
  image_.copy(kept, length);
  table_->entries.push_back({kept, length, hash, weight});
  table_->slots[slot] = static_cast<std::uint32_t>(table_->entries.size());
  ++size_;
  if (table_->entries.size() * 2 > table_->slots.size()) grow();
  account();
}

void RowBag::grow() {
  table_->slots.assign(table_->slots.size() * 2, 0);
  const std::size_t mask = table_->slots.size() - 1;
  for (std::uint32_t position = 0; position < table_->entries.size(); ++position) {
    std::size_t slot = table_->entries[position].hash & mask;
    while (table_->slots[slot] != 0) slot = (slot + 1) & mask;
    table_->slots[slot] = position + 1;
  }
}

void RowBag::account() {
  const std::size_t bytes = table_ ? table_->memory.bytes() : 0;
  bytes_in_all_bags += bytes - std::exchange(accounted_, bytes);
  if (bytes_in_all_bags > changesBudget() && bytes > changesBudget() / 64) spill();
}

void RowBag::prepareOverflow() {
  if (!overflow_) overflow_.emplace("pg_kept spilled change");
  if (!files_) files_.emplace();
  pg::call(PrepareTempTablespaces);  // it takes locks, which must be the transaction's
}

void RowBag::spill() {
  prepareOverflow();
  if (!sort_) sort_.emplace(*format_);
  const auto in_files = files_->use();
  RowBuffer row(format_->width());
  for (const Entry& entry : table_->entries) {
    if (entry.weight == 0) continue;
    format_->decode(entry.image, row);
    sort_->add(keyOf(*format_, row.row()), row.row(), entry.weight);
  }
  spilled_ = true;
  table_.reset();
  account();
}

namespace {

// Appends rows, with their weights and numbers, to a new tuple store.
class ArgumentWriter {
 public:
  ArgumentWriter(const RowFormat& format, const pg::TemporaryFiles& files)
      : format_(format), row_(format.width() + 2) {
    ColumnTypes types = format.types();
    types.resize(types.size() + 2, {INT8OID});
    written.descriptor = descriptorOf(types);
    const auto in_files = files.use();
    written.rows = pg::call(tuplestore_begin_heap, false, false, operatorBudgetKb());
  }

  void operator()(Row row, Weight weight) {
    row_.pick(row, format_.allColumns());
    row_.set(format_.width(), Int64GetDatum(weight), false);
    row_.set(format_.width() + 1, UInt64GetDatum(++count), false);
    pg::call(tuplestore_putvalues, written.rows, written.descriptor, row_.values.data(), row_.nulls.data());
  }

  ArgumentRows written{};
  std::size_t count = 0;

 private:
  const RowFormat& format_;
  RowBuffer row_;
};

}  // namespace

void RowBag::mergeSpilled() {
  if (!sort_) return;
  if (table_) spill();
  const pg::InContext in_overflow(*overflow_);
  ArgumentWriter writer(*format_, *files_);
  const auto in_files = files_->use();
  sort_->forEach(writer);
  sort_.reset();
  stored_ = writer.written;
  size_ = writer.count;
}

std::size_t RowBag::size() {
  mergeSpilled();
  return size_;
}

bool RowBag::forEachImage(FunctionRef<void(const char*, Weight)> visit) {
  if (spilled_) return false;
  for (std::size_t i = 0; table_ && i < table_->entries.size(); ++i) {
    pg::checkForInterrupts();
    if (table_->entries[i].weight != 0) visit(table_->entries[i].image, table_->entries[i].weight);
  }
  return true;
}

void RowBag::forEach(Sink sink) {
  RowBuffer row(format_->width());
  const auto decoded = [&](const char* image, Weight weight) {
    format_->decode(image, row);
    sink(row.row(), weight);
  };
  if (forEachImage(decoded)) return;

  mergeSpilled();
  TupleTableSlot* slot = pg::call(MakeSingleTupleTableSlot, stored_.descriptor, &TTSOpsMinimalTuple);
  pg::call(tuplestore_select_read_pointer, stored_.rows, 0);
  pg::call(tuplestore_rescan, stored_.rows);
  while (pg::call(tuplestore_gettupleslot, stored_.rows, true, false, slot)) {
    pg::checkForInterrupts();
    pg::call(slot_getallattrs, slot);
    sink({slot->tts_values, slot->tts_isnull}, DatumGetInt64(slot->tts_values[format_->width()]));
  }
  pg::call(ExecDropSingleTupleTableSlot, slot);
}

ArgumentRows RowBag::asArgument() {
  mergeSpilled();
  if (stored_.rows != nullptr) return stored_;
  prepareOverflow();
  const pg::InContext in_overflow(*overflow_);
  ArgumentWriter writer(*format_, *files_);
  forEach(writer);
  return stored_ = writer.written;
}

}  // namespace kept
