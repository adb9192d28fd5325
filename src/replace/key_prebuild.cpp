#include "replace/key_prebuild.hpp"

#include "catalog/columns.hpp"
#include "catalog/key_index.hpp"
#include "pg/names.hpp"
#include "store/locator.hpp"
#include "view/keys/key_trust.hpp"

#include "pg/postgres.hpp"

namespace kept::replace {

bool KeyPrebuild::isNeeded(Oid view, const catalog::DeclaredKey& key) {
  if (std::ranges::max(key.columns) > pg::OpenRelation(view, NoLock)->rd_att->natts) return false;
  const std::vector<catalog::KeyIndex> indexes = catalog::indexesOf(view, key);
  return indexes.empty() || !catalog::proves(view, key, indexes.front());
}

KeyPrebuild::KeyPrebuild(Oid view, catalog::DeclaredKey key) : view_(view), key_(std::move(key)) {
  const std::vector<catalog::KeyIndex> indexes = catalog::indexesOf(view, key_);
  built_here_ = indexes.empty();
  if (built_here_) {
    unseen_.emplace(view);
    index_ = unseen_->build([&] { return catalog::defineUnbuiltKeyIndex(view, key_); }, watch_);
  } else {
    index_ = indexes.front().oid;
    watch_.emplace(std::vector{view});
  }
  columns_ = store::columnsOfIndex(index_);
  findSuspects();
}

void KeyPrebuild::findSuspects() {
  const ColumnTypes all = catalog::columnsOf(view_);
  const auto types = catalog::mapped(columns_, [&](std::size_t column) { return all[column]; });
  suspects_ = std::make_unique<RowBag>(std::make_shared<RowFormat>(types));
  const pg::AsRole owner(pg::relationOwner(view_));  // the comparison may be the owner's code
  const pg::UseSnapshot snapshot(watch_->snapshot());
  catalog::forEachDuplicate(view_, index_, [&](Datum* values, bool* nulls) {
    suspects_->add({values, nulls}, 1);
    return true;
  });
}

bool KeyPrebuild::repeats(store::Table& rows, Row key) const {
  int count = 0;
  rows.lookup(index_, key, static_cast<int>(columns_.size()),
              [&](Row /*row*/, RowId /*id*/) { return ++count < 2; });
  return count > 1;
}

void KeyPrebuild::catchUp() {
  watch_->step();
  const pg::AsRole owner(pg::relationOwner(view_));
  const pg::UseSnapshot snapshot(watch_->snapshot());
  if (unseen_) unseen_->follow(*watch_);
  store::Table rows(view_, store::WalVisibility::Hidden);
  RowBuffer key(columns_.size());
  watch_->forEachChange(view_, [&](Row row, Weight weight, RowId /*id*/) {
    key.pick(row, columns_);
    if (weight > 0 && repeats(rows, key.row())) suspects_->add(key.row(), 1);
  });
}

void KeyPrebuild::settle() {
  catchUp();
  if (unseen_ && unseen_->misleads()) {
    unseen_->rebuild();
    findSuspects();
  }
  unseen_.reset();
}

void KeyPrebuild::finish() {
  catchUp();
  bool violated = false;
  {
    const pg::AsRole owner(pg::relationOwner(view_));
    const pg::UseSnapshot snapshot(watch_->snapshot());
    store::Table rows(view_, store::WalVisibility::Hidden);
    suspects_->forEach([&](Row key, Weight /*weight*/) { violated = violated || repeats(rows, key); });
  }
  if (built_here_) catalog::hideFromOlderSnapshots(view_, index_);
  if (!violated) view::trustCheckedKey(view_, key_);
}

}  // namespace kept::replace
