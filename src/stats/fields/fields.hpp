// Declaring fields: kept.partition_by, and those that an index brings.
#pragma once

#include <string>

#include "catalog/columns.hpp"
#include "catalog/declaration/declaration.hpp"

namespace kept::stats {

// Raises for a text that is no list of expressions over those columns.
void setPartitionBy(catalog::Fields& fields, const std::string& text, const ColumnTypes& columns);
void resetPartitionBy(catalog::Fields& fields);
std::string partitionByText(const catalog::Fields& fields, const ColumnTypes& columns);

// Takes a replacement's columns and kept.partition_by. The view's fields keep their ids, whatever ids the
// replacement gave to its own.
void adoptFields(catalog::Fields& fields, const catalog::Fields& given, const ColumnTypes& columns);

// Gives a field to each expression of the user's indexes on the view.
void addIndexFields(catalog::Fields& fields, Oid view);

// A label holds each field's expression as text. This keeps the functions, operators, types, enum values and
// collations that it names the same objects through `rename`. One that does not resolve is left as it is.
void keepFieldNames(FunctionRef<void()> rename);
// The views with a field that may name an object of this schema.
std::vector<Oid> viewsWithFieldsNaming(const std::string& schema);

// After the fields of a view changed and its rows did not. The caller holds ExclusiveLock.
void fieldsChanged(Oid view);

// Writes the label if its fields differ, and then does the same.
void storeFields(Oid view, const catalog::Declaration& declaration);

}  // namespace kept::stats
