// A removed row does not say that its key is gone: a key that is not enforced, or was not a moment
// ago, may have other rows. So the view is asked for each key that lost a row and gained none.
#include "sinks/writer.hpp"

#include <map>
#include <set>

#include "catalog/columns.hpp"
#include "catalog/families.hpp"
#include "pg/names.hpp"
#include "sinks/sql.hpp"

#include "pg/postgres.hpp"

namespace kept::sinks {
namespace {

constexpr std::size_t kRowsPerRemoteInsert = 1000;
// In a difference, a final row of the target has this weight, and so outweighs the other rows of its key.
constexpr Weight kFinalWeight = Weight{1} << 32U;

Pattern patternOf(const Sink& sink, Row row) {
  Pattern pattern = 0;
  for (std::size_t i = 0; i < sink.key.size(); ++i) pattern |= row.nulls[sink.key[i]] ? 1U << i : 0;
  return pattern;
}

std::set<Pattern> patternsOf(const Sink& sink, RowBag& rows, int sign) {
  std::set<Pattern> patterns;
  rows.forEach([&](Row row, Weight weight) {
    if (weight * sign >= 0) patterns.insert(patternOf(sink, row));
  });
  return patterns;
}

// With the default collation, which gives way to that of the target's column.
ColumnTypes yielding(ColumnTypes types) {
  for (ColumnType& type : types)
    type.collation = OidIsValid(type.collation) ? DEFAULT_COLLATION_OID : InvalidOid;
  return types;
}

// `source` gives columns c1, c2, ... and a weight. Of each key, keeps the row of the highest weight, unless
// that is a final one.
void addOnePerKey(const Sink& sink, const Rows& given, const std::string& source, Rows& into) {
  const Sql sql(sink, *given.format);
  const std::size_t width = sink.from.size();
  const std::string key = listOf(sink.key, sql.of_row);
  const std::string text = "SELECT DISTINCT ON (" + key + ") " + pg::join(sql.of_row) + ", " + sql.weight +
                           "::int8 FROM " + source + " ORDER BY " + key + ", " + sql.weight + " DESC";
  Statement(sink, text, given.bag.get()).select([&](Row row) {
    const Weight weight = DatumGetInt64(row.values[width]);
    if (weight < kFinalWeight) into.bag->add(row, weight > 0 ? 1 : -1);
  });
}

// By ON DELETE CASCADE, SET NULL or SET DEFAULT.
bool deletesReachOtherTables(Oid target) {
  for (const Oid table : catalog::familyOf(target, AccessShareLock)) {
    const pg::OpenRelation relation(table, AccessShareLock);
    for (int i = 0; relation->trigdesc != nullptr && i < relation->trigdesc->numtriggers; ++i) {
      const Oid action = relation->trigdesc->triggers[i].tgfoid;
      if (action == F_RI_FKEY_CASCADE_DEL || action == F_RI_FKEY_SETNULL_DEL ||
          action == F_RI_FKEY_SETDEFAULT_DEL)
        return true;
    }
  }
  return false;
}

// A local target is joined with all the rows at once, which is fast with or without an index.
// A foreign one gets a statement for each row: a join would fetch the whole table.
class TargetWriter {
 public:
  TargetWriter(const Sink& sink, const Rows& wanted, Progress progress)
      : sink_(sink), wanted_(wanted), sql_(sink, *wanted.format), progress_(progress) {}

  void write() {
    erase(-1);
    if (patternsOf(sink_, *wanted_.bag, 1).empty()) return;

    // Rows that exchange the values of another unique index cannot be updated one after the other.
    const auto failure = pg::trySubtransaction([&] { sink_.foreign ? upsertEach() : upsertAll(); });
    if (!failure) return;
    if (failure->code() != ERRCODE_UNIQUE_VIOLATION || deletesReachOtherTables(sink_.target))
      throw pg::Error(*failure);
    const bool keeps_others = !sink_.foreign && !sink_.others.empty();
    if (!keeps_others) erase(1);
    if (sink_.foreign) return insertAbsent(wanted_);
    for (const Pattern pattern : patternsOf(sink_, *wanted_.bag, 1)) {
      if (keeps_others) Statement(sink_, sql_.reinsert(pattern), wanted_.bag.get()).modify();
      Statement(sink_, sql_.insertMissing(pattern), wanted_.bag.get()).modify();
    }
  }

  void insert(const Rows& rows) {
    Rows part(rows.format->types());
    std::size_t count = 0;
    const auto flush = [&] {
      if (count > 0) Statement(sink_, sql_.insertFrom(rowsName() + " r"), part.bag.get()).modify();
      progress_();
      part.bag = std::make_unique<RowBag>(part.format);
      count = 0;
    };
    rows.bag->forEach([&](Row row, Weight weight) {
      if (weight < 0) return;
      part.bag->add(row, 1);
      if (++count == kRowsPerRemoteInsert) flush();
    });
    flush();
  }

 private:
  // Runs a statement for each row with that sign, and calls `missed` if it met no row of the target.
  void runEach(const Rows& rows, int sign, FunctionRef<std::string(Pattern)> text,
               FunctionRef<void(Row)> missed) {
    std::map<Pattern, Statement> statements;
    for (const Pattern pattern : patternsOf(sink_, *rows.bag, sign))
      statements.try_emplace(pattern, sink_, text(pattern), nullptr, rows.format->types());
    rows.bag->forEach([&](Row row, Weight weight) {
      if (weight * sign > 0 && statements.at(patternOf(sink_, row)).modify(row) == 0) missed(row);
      progress_();
    });
  }

  void erase(int sign) {
    const auto text = [&](Pattern pattern) { return sql_.erase(pattern, sign < 0 ? " < 0" : " > 0"); };
    if (sink_.foreign) return runEach(wanted_, sign, text, [](Row /*row*/) {});
    for (const Pattern pattern : patternsOf(sink_, *wanted_.bag, sign))
      Statement(sink_, text(pattern), wanted_.bag.get()).modify();
  }

  void upsertAll() {
    for (const Pattern pattern : patternsOf(sink_, *wanted_.bag, 1)) {
      if (!sink_.updated.empty()) Statement(sink_, sql_.update(pattern), wanted_.bag.get()).modify();
      Statement(sink_, sql_.insertMissing(pattern), wanted_.bag.get()).modify();
    }
  }

  void upsertEach() {
    const Rows missing(wanted_.format->types());
    runEach(
        wanted_, 1, [&](Pattern pattern) { return sql_.update(pattern); },
        [&](Row row) { missing.bag->add(row, 1); });
    insertAbsent(missing);
  }

  // For rows at whose keys a foreign target holds nothing, or a final row.
  void insertAbsent(const Rows& rows) {
    if (sink_.final.empty()) return insert(rows);
    const Rows absent(rows.format->types());
    runEach(
        rows, 1, [&](Pattern pattern) { return sql_.find(pattern); },
        [&](Row row) { absent.bag->add(row, 1); });
    insert(absent);
  }

  const Sink& sink_;
  const Rows& wanted_;
  Sql sql_;
  Progress progress_;
};

void selectLatest(const Sink& sink, const std::string& text, FunctionRef<void(Row)> receive) {
  const Statement statement(sink, text);
  const pg::UseSnapshot latest(pg::call(GetLatestSnapshot));
  statement.select(receive);
}

// No upsert could tell apart the rows of a key that the target holds twice.
void eraseRepeatedKeys(const Sink& sink, Progress progress) {
  const Rows repeated(yielding(sink.to));
  const Sql sql(sink, *repeated.format);
  selectLatest(sink,
               "SELECT " + sql.keyAlone(sql.of_target) + " FROM " + sql.target + " GROUP BY " +
                   listOf(sink.key, sql.of_target) + " HAVING count(*) > 1",
               [&](Row row) { repeated.bag->add(row, -1); });
  writeRows(sink, repeated, progress);
}

// The bag holds the view's rows less the target's.
void writeDifference(const Sink& sink, const Rows& difference, Progress progress) {
  Rows wanted(yielding(sink.to));
  addOnePerKey(sink, difference, rowsName() + " r", wanted);
  writeRows(sink, wanted, progress);
}

}  // namespace

Rows::Rows(const ColumnTypes& types)
    : format(std::make_shared<RowFormat>(types)), bag(std::make_unique<RowBag>(format)) {}

Rows rowsForChange(const Sink& sink, const Rows& change) {
  const Sql sql(sink, *change.format);
  Rows wanted(yielding(sink.from));
  const std::set<Pattern> losing = patternsOf(sink, *change.bag, -1);
  for (const Pattern pattern : patternsOf(sink, *change.bag, 0)) {
    std::string source =
        "SELECT " + pg::join(sql.of_row) + ", " + sql.weight + " FROM " + sql.rowsWith(pattern);
    if (losing.contains(pattern)) {
      source += " UNION ALL SELECT " + pg::join(sql.of_view) + ", 1 FROM " + sql.view + " JOIN (SELECT " +
                listOf(sink.key, sql.of_row) + " FROM " + sql.rowsWith(pattern) + " GROUP BY " +
                listOf(sink.key, sql.of_row) + " HAVING max(" + sql.weight + ") < 0) r ON " +
                sql.matchesView(pattern);
    }
    addOnePerKey(sink, change, '(' + source + ") r", wanted);
  }
  return wanted;
}

// In the target's types, to be compared with its rows.
Rows allRows(const Sink& sink) {
  Rows all(sink.to);
  const Sql sql(sink, *all.format);
  const std::string text = "SELECT DISTINCT ON (" + listOf(sink.key, sql.of_view) + ") " +
                           pg::join(castTo(sink.to, sql.of_view)) + " FROM " + sql.view;
  Statement(sink, text).select([&](Row row) { all.bag->add(row, 1); });
  return all;
}

void writeRows(const Sink& sink, const Rows& wanted, Progress progress) {
  TargetWriter(sink, wanted, progress).write();
}

void makeEqual(const Sink& sink, Rows all, Progress progress) {
  eraseRepeatedKeys(sink, progress);
  const Sql sql(sink, *all.format);
  bool empty = true;
  selectLatest(sink, "SELECT " + pg::join(sql.of_target) + ", " + sql.is_final + " FROM " + sql.target,
               [&](Row row) {
                 all.bag->add(row, DatumGetBool(row.values[sink.to.size()]) ? kFinalWeight : -1);
                 empty = false;
                 progress();
               });
  if (empty) return TargetWriter(sink, all, progress).insert(all);
  writeDifference(sink, all, progress);
}

void makeEqualAt(const Sink& sink, const Rows& keys) {
  const Rows removed(sink.from);
  RowBuffer padded(sink.from.size());
  std::ranges::fill(padded.nulls, true);
  keys.bag->forEach([&](Row row, Weight /*weight*/) {
    for (const std::size_t column : sink.key) padded.set(column, row.values[column], row.nulls[column]);
    removed.bag->add(padded.row(), -1);
  });
  const Rows wanted = rowsForChange(sink, removed);
  const Sql sql(sink, *wanted.format);
  const Rows difference(sink.to);
  const auto add = [&](const Terms& columns, const std::string& source, Weight weight) {
    Statement(sink, "SELECT " + pg::join(columns) + " FROM " + source, wanted.bag.get()).select([&](Row row) {
      difference.bag->add(row, weight);
    });
  };
  for (const Pattern pattern : patternsOf(sink, *wanted.bag, 0)) {
    add(castTo(sink.to, sql.of_row), sql.rowsWith(pattern, " > 0"), 1);
    add(sql.of_target, sql.target + " JOIN " + sql.rowsWith(pattern) + " ON " + sql.matchesTarget(pattern),
        -1);
  }
  writeDifference(sink, difference, [] {});
}

void addKeysWithValues(const Sink& sink, const std::vector<std::string>& of_target,
                       const std::vector<std::string>& of_view, Rows& keys) {
  const Sql sql(sink, *keys.format);
  const auto add = [&](const std::string& relation, const Terms& columns, const Terms& further) {
    if (further.empty()) return;
    const std::string text = "SELECT " + sql.keyAlone(castTo(sink.from, columns)) + " FROM " + relation +
                             " WHERE num_nonnulls(" +
                             pg::join(catalog::mapped(further, pg::quoteIdentifier)) + ") > 0";
    Statement(sink, text).select([&](Row row) { keys.bag->add(row, -1); });
  };
  add(sql.target, sql.of_target, of_target);
  add(sql.view, sql.of_view, of_view);
}

// A key that the target holds twice loses both rows, and gets the view's.
std::int64_t countSurplusRows(const Sink& sink) {
  const RowFormat format(sink.to);
  const Sql sql(sink, format);
  const auto keyOf = [&](const Terms& columns) {
    Terms terms = castTo(sink.to, columns);
    for (const std::size_t i : sink.key) {
      if (const Oid collation = sink.to[i].collation)
        terms[i].append(" COLLATE ").append(pg::call(generate_collation_name, collation));
      terms[i] += " AS c" + std::to_string(i + 1);
    }
    return listOf(sink.key, terms);
  };
  std::string rows =
      "SELECT " + keyOf(sql.of_target) + ", 1 AS held, " + sql.is_final + " AS stays FROM " + sql.target;
  if (pg::isPopulated(sink.view))
    rows += " UNION ALL SELECT " + keyOf(sql.of_view) + ", 0, true FROM " + sql.view;
  std::int64_t count = 0;
  selectLatest(sink,
               "SELECT count(*) FILTER (WHERE NOT stays) FROM (" + rows + ") r GROUP BY " +
                   listOf(sink.key, sql.of_row) + " HAVING sum(held) > 1 OR min(held) = 1",
               [&](Row row) { count += DatumGetInt64(row.values[0]); });
  return count;
}

void probe(const Sink& sink) {
  selectLatest(sink, "SELECT FROM " + pg::qualifiedRelationName(sink.target) + " t LIMIT 1",
               [](Row /*row*/) {});
}

}  // namespace kept::sinks
