// Each value is a tag and its parts. A row type's fields are described where it first occurs.
#include "row/packed_records.hpp"

#include "row/composite.hpp"
#include "row/packer.hpp"
#include "row/row_format.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "utils/datum.h"
}

namespace kept {
namespace {

enum class Tag : char { Null, Word, Bytes, Varlena, Row, Array };

class RecordWriter {
 public:
  void value(Datum datum, bool null, Oid type, int length, bool by_value) {
    pg::checkStackDepth();
    if (null) {
      out << Tag::Null;
    } else if (by_value) {
      out << Tag::Word << datum;  // freshly fetched from a row, so its spare bits are always the same
    } else if (length != -1) {
      const char* bytes = DatumGetPointer(datum);
      out << Tag::Bytes << std::string_view(bytes, length > 0 ? length : std::strlen(bytes) + 1);
    } else if (pg::call(type_is_rowtype, type)) {
      row(RowFields(datum));
    } else if (kept::holdsRows(type)) {
      array(ArrayItems(datum));
    } else {
      out << Tag::Varlena << bytesOf(datum);
    }
  }

  Packer out;

 private:
  void row(const RowFields& fields) {
    const std::pair type{fields.type, fields.number};
    const auto known = std::ranges::find(types_, type);
    out << Tag::Row << static_cast<int>(known - types_.begin());
    if (known == types_.end()) {
      types_.push_back(type);
      describe(fields);
    }
    for (int i = 0; i < fields.descriptor->natts; ++i) {
      const FormData_pg_attribute* field = TupleDescAttr(fields.descriptor, i);
      value(fields.values[i], fields.nulls[i], field->atttypid, field->attlen, field->attbyval);
    }
  }

  void describe(const RowFields& fields) {
    out << fields.type << fields.descriptor->natts;
    for (int i = 0; i < fields.descriptor->natts; ++i) {
      const FormData_pg_attribute* field = TupleDescAttr(fields.descriptor, i);
      out << field->atttypid;
      if (fields.type == RECORDOID)
        out << std::string_view(NameStr(field->attname)) << field->atttypmod << field->attcollation;
    }
  }

  void array(const ArrayItems& items) {
    out << Tag::Array << items.element.type << items.count << ARR_NDIM(items.array);
    for (int i = 0; i < ARR_NDIM(items.array); ++i)
      out << ARR_DIMS(items.array)[i] << ARR_LBOUND(items.array)[i];
    for (int i = 0; i < items.count; ++i)
      value(items.values[i], items.nulls[i], items.element.type, -1, false);
  }

  std::vector<std::pair<Oid, int>> types_;
};

class RecordReader {
 public:
  explicit RecordReader(std::string_view packed) : in_(packed) {}

  Datum value(bool& null) {
    pg::checkStackDepth();
    const auto tag = in_.next<Tag>();
    null = tag == Tag::Null;
    switch (tag) {
      case Tag::Word:
        return in_.next<Datum>();
      case Tag::Bytes: {
        const auto bytes = in_.next<std::string>();
        return pg::call(datumCopy, PointerGetDatum(bytes.data()), false, static_cast<int>(bytes.size()));
      }
      case Tag::Varlena:
        return byteaOf(in_.next<std::string>());
      case Tag::Row:
        return row();
      case Tag::Array:
        return array();
      default:
        return 0;
    }
  }

 private:
  std::pair<Datum*, bool*> values(int count) {
    auto* datums = pg::allocate<Datum>(count);
    auto* nulls = pg::allocate<bool>(count);
    for (int i = 0; i < count; ++i) datums[i] = value(nulls[i]);
    return {datums, nulls};
  }

  Datum row() {
    const auto position = static_cast<std::size_t>(in_.next<int>());
    if (position == types_.size()) {
      const auto type = in_.next<Oid>();
      types_.push_back(type == RECORDOID ? anonymousType() : namedType(type));
    }
    TupleDesc descriptor = types_.at(position);
    const auto [datums, nulls] = values(descriptor->natts);
    return PointerGetDatum(pg::call(heap_form_tuple, descriptor, datums, nulls)->t_data);
  }

  TupleDesc anonymousType() {
    ColumnTypes fields(in_.next<int>());
    for (ColumnType& field : fields) in_ >> field.type >> field.name >> field.modifier >> field.collation;
    TupleDesc descriptor = descriptorOf(fields);
    for (int i = 0; i < descriptor->natts; ++i)
      namestrcpy(&TupleDescAttr(descriptor, i)->attname, fields[i].name.c_str());
    return pg::call(BlessTupleDesc, descriptor);
  }

  // Nothing keeps the type as it was.
  TupleDesc namedType(Oid type) {
    TupleDesc descriptor = pg::call(lookup_rowtype_tupdesc_copy, type, -1);
    bool same = in_.next<int>() == descriptor->natts;
    for (int i = 0; same && i < descriptor->natts; ++i)
      same = in_.next<Oid>() == TupleDescAttr(descriptor, i)->atttypid;
    if (!same) pg::raise({ERRCODE_DATA_CORRUPTED, "a row type has changed since its value was stored"});
    return descriptor;
  }

  Datum array() {
    const ElementType element(in_.next<Oid>());
    const auto count = in_.next<int>();
    std::vector<int> lengths(in_.next<int>());
    std::vector<int> lower_bounds(lengths.size());
    for (std::size_t i = 0; i < lengths.size(); ++i) in_ >> lengths[i] >> lower_bounds[i];
    const auto [datums, nulls] = values(count);
    return PointerGetDatum(pg::call(construct_md_array, datums, nulls, static_cast<int>(lengths.size()),
                                    lengths.data(), lower_bounds.data(), element.type, element.length,
                                    element.by_value, element.alignment));
  }

  Unpacker in_;
  std::vector<TupleDesc> types_;
};

}  // namespace

std::string packRecords(Datum value, Oid type) {
  RecordWriter writer;
  writer.value(value, false, type, -1, false);
  return writer.out.bytes();
}

Datum unpackRecords(std::string_view packed) {
  bool null = false;
  return RecordReader(packed).value(null);
}

}  // namespace kept

KEPT_FUNCTION(kept_unpack_records) {
  if (PG_ARGISNULL(1)) PG_RETURN_NULL();
  return kept::unpackRecords(kept::bytesOf(PG_GETARG_DATUM(1)));
}
