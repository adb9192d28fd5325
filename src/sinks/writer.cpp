// A removed row does not say that its key is gone: a key that is not enforced, or was not a moment
// ago, may have other rows. So the view is asked for each key that lost a row and gained none.
#include "sinks/writer.hpp"

#include <map>
#include <set>

#include "catalog/families.hpp"
#include "pg/names.hpp"
#include "sinks/sql.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_collation.h"
#include "catalog/pg_trigger.h"
#include "utils/ruleutils.h"
}

namespace kept::sinks {
namespace {

constexpr std::size_t kRowsPerRemoteInsert = 1000;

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

// `source` gives columns c1, c2, ... and a weight. Of each key, keeps the row of the highest weight.
void addOnePerKey(const Sink& sink, const Rows& given, const std::string& source, Rows& into) {
  const Sql sql(sink, *given.format);
  const std::size_t width = sink.from.size();
  const std::string text = "SELECT DISTINCT ON (" + sql.rowKey() + ") " + sql.rowColumns() + ", " +
                           sql.weight() + " > 0 FROM " + source + " ORDER BY " + sql.rowKey() + ", " +
                           sql.weight() + " DESC";
  Statement(sink, text, given.bag.get()).select([&](Row row) {
    into.bag->add(row, DatumGetBool(row.values[width]) ? 1 : -1);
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
    if (sink_.foreign || sink_.others.empty()) {
      erase(1);
      return insert(wanted_);
    }
    for (const Pattern pattern : patternsOf(sink_, *wanted_.bag, 1)) {
      Statement(sink_, sql_.reinsert(pattern), wanted_.bag.get()).modify();
      Statement(sink_, sql_.insertMissing(pattern), wanted_.bag.get()).modify();
    }
  }

  void insert(const Rows& rows) {
    Rows part(rows.format->types());
    std::size_t count = 0;
    const auto flush = [&] {
      if (count > 0) Statement(sink_, sql_.insertAll(), part.bag.get()).modify();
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
  void runEach(int sign, FunctionRef<std::string(Pattern)> text, FunctionRef<void(Row)> missed) {
    std::map<Pattern, Statement> statements;
    for (const Pattern pattern : patternsOf(sink_, *wanted_.bag, sign))
      statements.try_emplace(pattern, sink_, text(pattern), nullptr, wanted_.format->types());
    wanted_.bag->forEach([&](Row row, Weight weight) {
      if (weight * sign > 0 && statements.at(patternOf(sink_, row)).modify(row) == 0) missed(row);
      progress_();
    });
  }

  void erase(int sign) {
    const auto text = [&](Pattern pattern) { return sql_.erase(pattern, sign < 0 ? " < 0" : " > 0"); };
    if (sink_.foreign) return runEach(sign, text, [](Row /*row*/) {});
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
        1, [&](Pattern pattern) { return sql_.update(pattern); }, [&](Row row) { missing.bag->add(row, 1); });
    insert(missing);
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
  const std::string key = listOf(sink.key, [&](std::size_t column) { return sql.ofTarget(column); });
  const std::string columns = listOf(repeated.format->allColumns(), [&](std::size_t column) {
    return std::ranges::count(sink.key, column) > 0 ? sql.ofTarget(column) : "NULL";
  });
  selectLatest(sink,
               "SELECT " + columns + " FROM " + sql.target() + " GROUP BY " + key + " HAVING count(*) > 1",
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
        "SELECT " + sql.rowColumns() + ", " + sql.weight() + " FROM " + sql.rowsWith(pattern);
    if (losing.contains(pattern)) {
      source += " UNION ALL SELECT " + sql.viewColumns() + ", 1 FROM " + sql.view() + " JOIN (SELECT " +
                sql.rowKey() + " FROM " + sql.rowsWith(pattern) + " GROUP BY " + sql.rowKey() +
                " HAVING max(" + sql.weight() + ") < 0) r ON " + sql.matchesView(pattern);
    }
    addOnePerKey(sink, change, '(' + source + ") r", wanted);
  }
  return wanted;
}

// In the target's types, to be compared with its rows.
Rows allRows(const Sink& sink) {
  Rows all(sink.to);
  const Sql sql(sink, *all.format);
  const std::string key = listOf(sink.key, [&](std::size_t column) { return sql.ofView(column); });
  const std::string casts = listOf(all.format->allColumns(), [&](std::size_t column) {
    return sql.ofView(column) + "::" + baseTypeName(sink.to[column].type);
  });
  Statement(sink, "SELECT DISTINCT ON (" + key + ") " + casts + " FROM " + sql.view()).select([&](Row row) {
    all.bag->add(row, 1);
  });
  return all;
}

void writeRows(const Sink& sink, const Rows& wanted, Progress progress) {
  TargetWriter(sink, wanted, progress).write();
}

void makeEqual(const Sink& sink, Rows all, Progress progress) {
  eraseRepeatedKeys(sink, progress);
  const Sql sql(sink, *all.format);
  const std::string columns =
      listOf(all.format->allColumns(), [&](std::size_t column) { return sql.ofTarget(column); });
  bool empty = true;
  selectLatest(sink, "SELECT " + columns + " FROM " + sql.target(), [&](Row row) {
    all.bag->add(row, -1);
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
  const auto add = [&](Term column, const std::string& source, Weight weight) {
    Statement(sink, "SELECT " + listOf(wanted.format->allColumns(), column) + " FROM " + source,
              wanted.bag.get())
        .select([&](Row row) { difference.bag->add(row, weight); });
  };
  for (const Pattern pattern : patternsOf(sink, *wanted.bag, 0)) {
    add([&](std::size_t column) { return ofRow(column) + "::" + baseTypeName(sink.to[column].type); },
        sql.rowsWith(pattern, " > 0"), 1);
    add([&](std::size_t column) { return sql.ofTarget(column); },
        sql.target() + " JOIN " + sql.rowsWith(pattern) + " ON " + sql.matchesTarget(pattern), -1);
  }
  writeDifference(sink, difference, [] {});
}

void addKeysWithValues(const Sink& sink, const std::vector<std::string>& of_target,
                       const std::vector<std::string>& of_view, Rows& keys) {
  const Sql sql(sink, *keys.format);
  const auto add = [&](const std::string& relation, Term name, std::vector<std::string> further) {
    if (further.empty()) return;
    for (std::string& column : further) column = pg::quoteIdentifier(column);
    const std::string key = listOf(keys.format->allColumns(), [&](std::size_t column) {
      const bool in_key = std::ranges::count(sink.key, column) > 0;
      return in_key ? name(column) + "::" + baseTypeName(sink.from[column].type) : "NULL";
    });
    Statement(sink,
              "SELECT " + key + " FROM " + relation + " WHERE num_nonnulls(" + pg::join(further) + ") > 0")
        .select([&](Row row) { keys.bag->add(row, -1); });
  };
  add(
      sql.target(), [&](std::size_t column) { return sql.ofTarget(column); }, of_target);
  add(
      sql.view(), [&](std::size_t column) { return sql.ofView(column); }, of_view);
}

// A key that the target holds twice loses both rows, and gets the view's.
std::int64_t countSurplusRows(const Sink& sink) {
  const RowFormat format(sink.to);
  const Sql sql(sink, format);
  const auto term = [&](const std::string& value, std::size_t column) {
    const Oid collation = sink.to[column].collation;
    return value + "::" + baseTypeName(sink.to[column].type) +
           (OidIsValid(collation) ? " COLLATE " + std::string(pg::call(generate_collation_name, collation))
                                  : "") +
           " AS c" + std::to_string(column + 1);
  };
  std::string rows =
      "SELECT " + listOf(sink.key, [&](std::size_t column) { return term(sql.ofTarget(column), column); }) +
      ", 1 AS held FROM " + sql.target();
  if (pg::isPopulated(sink.view))
    rows += " UNION ALL SELECT " +
            listOf(sink.key, [&](std::size_t column) { return term(sql.ofView(column), column); }) +
            ", 0 FROM " + sql.view();
  std::int64_t count = 0;
  selectLatest(sink,
               "SELECT sum(held) FROM (" + rows + ") r GROUP BY " + sql.rowKey() +
                   " HAVING sum(held) > 1 OR min(held) = 1",
               [&](Row row) { count += DatumGetInt64(row.values[0]); });
  return count;
}

void probe(const Sink& sink) {
  selectLatest(sink, "SELECT FROM " + pg::qualifiedRelationName(sink.target) + " t LIMIT 1",
               [](Row /*row*/) {});
}

}  // namespace kept::sinks
