// A sort of PostgreSQL's is slow where many rows share the first eight bytes of their keys, as the rows of
// a group do. So runs are sorted here, and it only merges those that do not fit in memory together.
#include "row/row_sort.hpp"

#include <bit>
#include <boost/endian/conversion.hpp>
#include <boost/sort/pdqsort/pdqsort.hpp>

#include "pg/process/memory_budget.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/tuplesort.h"
}

namespace kept {
namespace {

std::size_t bytes_in_all_sorts = 0;

template <class Value>
std::string_view bytesIn(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

SortKey& SortKey::operator<<(std::uint64_t number) {
  const std::size_t size = bytes_.size();
  bytes_.resize(size + sizeof(number), boost::container::default_init);
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(&bytes_[size]), number);
  return *this;
}

SortKey& SortKey::operator<<(std::int64_t number) { return *this << rankOf(number); }

SortKey& SortKey::operator<<(bool flag) {
  bytes_.push_back(static_cast<char>(flag));
  return *this;
}

SortKey& SortKey::operator<<(std::string_view text) {
  *this << std::uint64_t{text.size()};
  bytes_.insert(bytes_.end(), text.begin(), text.end());
  return *this;
}

std::uint64_t rankOf(double number) {
  const auto bits = std::bit_cast<std::uint64_t>(number);
  return number < 0 ? ~bits : bits | std::uint64_t{1} << 63U;
}

std::uint64_t rankOf(std::int64_t number) {
  return static_cast<std::uint64_t>(number) ^ std::uint64_t{1} << 63U;
}

// The row's image follows, and then the rest of its key. A spilled row is a bytea of its key, its image and
// this.
struct RowSort::Body {
  Weight weight;
  std::uint32_t image_length;
  std::uint32_t rest_length;

  [[nodiscard]] std::string_view image() const {
    return {reinterpret_cast<const char*>(this + 1), image_length};
  }
  [[nodiscard]] std::string_view rest() const { return {image().data() + image_length, rest_length}; }
  [[nodiscard]] auto order() const { return std::pair(rest(), image()); }
};

RowSort::RowSort(const RowFormat& format) : format_(format) {
  image_.reserve(64);  // on the heap, where it is aligned
}

RowSort::~RowSort() { bytes_in_all_sorts -= accounted_; }

void RowSort::account() {
  const std::size_t bytes = run_ ? run_->memory.bytes() : 0;
  bytes_in_all_sorts += bytes - std::exchange(accounted_, bytes);
}

void RowSort::add(const SortKey& key, Row row, Weight weight) {
  format_.encode(row, image_);
  Item item{};
  std::string_view rest = key.bytes();
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(item.start.data()), sizeof(item.start)));
  for (std::uint64_t& word : item.start) boost::endian::big_to_native_inplace(word);

  if (!run_) run_.emplace();
  item.body =
      reinterpret_cast<Body*>(run_->memory.take(MAXALIGN(sizeof(Body) + image_.size() + rest.size())));
  *item.body = {weight, static_cast<std::uint32_t>(image_.size()), static_cast<std::uint32_t>(rest.size())};
  std::ranges::copy(rest, std::ranges::copy(image_, reinterpret_cast<char*>(item.body + 1)).out);
  run_->items.push_back(item);
  account();
  if (bytes_in_all_sorts > sortsBudget() && accounted_ > sortsBudget() / 64) spill();
}

void RowSort::takeRun(FunctionRef<void(const Item&)> visit) {
  if (!run_) return;
  Item* const end = run_->items.data() + run_->items.size();
  boost::sort::pdqsort_branchless(run_->items.data(), end, [](const Item& left, const Item& right) {
    __extension__ using Number = unsigned __int128;
    return (Number{left.start[0]} << 64U | left.start[1]) < (Number{right.start[0]} << 64U | right.start[1]);
  });
  constexpr std::ptrdiff_t kFetchedAhead = 24;
  for (Item *first = run_->items.data(), *last = first; first != end; first = last) {
    while (last != end && last->start == first->start) ++last;
    if (last - first > 1)
      std::sort(first, last,
                [](const Item& left, const Item& right) { return left.body->order() < right.body->order(); });
    for (Item* item = first; item != last; ++item) {
      pg::checkForInterrupts();
      if (end - item > kFetchedAhead) {
        __builtin_prefetch(item[kFetchedAhead].body);
        __builtin_prefetch(item[kFetchedAhead].body + 3);
      }
      if (item + 1 != last && item->body->order() == item[1].body->order()) {
        item[1].body->weight += item->body->weight;
      } else {
        visit(*item);
      }
    }
  }
  run_.reset();
  account();
}

void RowSort::spill() {
  const pg::InContext in_sort(memory_);
  if (spilled_ == nullptr) {
    spilled_ = pg::call(tuplesort_begin_datum, BYTEAOID, ByteaLessOperator, InvalidOid, false,
                        operatorBudgetKb(), nullptr, TUPLESORT_NONE);
  }
  std::string bytea;
  takeRun([&](const Item& item) {
    bytea.assign(VARHDRSZ, '\0').append((SortKey() << item.start[0] << item.start[1]).bytes());
    bytea.append(item.body->rest()).append(item.body->image()).append(bytesIn(*item.body));
    SET_VARSIZE(bytea.data(), bytea.size());
    pg::call(tuplesort_putdatum, spilled_, PointerGetDatum(bytea.data()), false);
  });
}

void RowSort::readSpilled(Sink sink) {
  spill();
  pg::call(tuplesort_performsort, spilled_);
  RowBuffer row(format_.width());
  std::string current;  // its key and image
  Body total{};
  const auto finish_row = [&] {
    if (total.weight == 0) return;
    image_.assign(current, current.size() - total.image_length);
    format_.decode(image_.data(), row);
    sink(row.row(), std::exchange(total.weight, 0));
  };
  for (Datum item = 0; pg::call(pg::nextSortedDatum, spilled_, &item); pfree(DatumGetPointer(item))) {
    pg::checkForInterrupts();
    const std::string_view next(VARDATA(DatumGetPointer(item)),
                                VARSIZE(DatumGetPointer(item)) - VARHDRSZ - sizeof(Body));
    if (next != current) finish_row();
    current = next;
    const Weight before = total.weight;
    std::memcpy(&total, next.data() + next.size(), sizeof(total));
    total.weight += before;
  }
  finish_row();
  pg::call(tuplesort_end, spilled_);
}

void RowSort::forEach(Sink sink) {
  const pg::InContext in_sort(memory_);
  if (spilled_ != nullptr) return readSpilled(sink);
  RowBuffer row(format_.width());
  takeRun([&](const Item& item) {
    if (item.body->weight != 0) sink(format_.rowIn(item.body->image().data(), row), item.body->weight);
  });
}

}  // namespace kept
