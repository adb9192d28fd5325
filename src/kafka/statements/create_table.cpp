// CREATE TABLE ... FROM SOURCE, which pins the reader's schema.
#include "catalog/columns.hpp"
#include "kafka/avro/error.hpp"
#include "kafka/broker/message_format.hpp"
#include "kafka/objects/sql.hpp"
#include "kafka/objects/status.hpp"
#include "kafka/statements/statements.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::kafka {
namespace {

Oid lockSource(const std::string& name) {
  const Oid source = findSource(name);
  if (!OidIsValid(source))
    pg::raise({ERRCODE_UNDEFINED_OBJECT, "source \"" + name + "\" does not exist", "",
               "Make it with CREATE SOURCE."});
  requireUsage(connectionOf(source), Service::Kafka, GetUserId());
  pg::call(LockRelationOid, source, AccessShareLock);
  return findSource(name) == source ? source : lockSource(name);
}

// A key whose subject has no schema is text.
void pinSchemas(Oid connection, bool needs_key, avro::Json& definition) {
  Registry registry(registryAddress(connection, GetUserId()), pg::checkForInterrupts);
  const std::string topic = definition["topic"].text();
  const std::optional<RegisteredSchema> value = registry.latest(topic + "-value");
  if (!value)
    pg::raise({ERRCODE_UNDEFINED_OBJECT, "the schema registry has no subject \"" + topic + "-value\"", "",
               "Register the schema of the topic's values first, as its producer does."});
  definition.add("schema_id", avro::Json::number(value->id));
  definition.add("schema", value->definitions);
  if (const auto key = needs_key ? registry.latest(topic + "-key") : std::nullopt)
    definition.add("key_schema", key->definitions);
}

std::vector<TableColumn> completeDefinition(const CreateTable& statement, Definition& table) {
  try {
    if (OidIsValid(table.registry))
      pinSchemas(connectionOf(table.registry),
                 statement.envelope != "none" || statement.include.find("key") != nullptr, table.json);
    std::vector<TableColumn> columns = MessageFormat(table.json).columns();
    if (columns.empty()) throw avro::BadInput("it has no fields");
    return columns;
  } catch (const Failure& failure) {
    pg::raise({ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION, printable(failure.what()), "",
               "Check the options of connection \"" + statement.format.registry + "\"."});
  } catch (const avro::BadInput& error) {
    pg::raise({ERRCODE_INVALID_TABLE_DEFINITION,
               "the schema of topic \"" + table.topic() + "\" cannot be used: " + printable(error.what()), "",
               "FORMAT BYTES reads any topic."});
  }
}

std::vector<std::string> createColumns(const std::string& table, const std::vector<TableColumn>& columns) {
  std::vector<std::string> names;
  std::vector<std::string> items;
  std::vector<std::string> key;
  for (const TableColumn& column : columns) {
    const std::string name = fromUtf8(column.name);
    if (std::ranges::count(names, name) > 0)
      pg::raise({ERRCODE_DUPLICATE_COLUMN, "column \"" + name + "\" would appear twice", "",
                 "Give an included part another name, as in INCLUDE KEY AS message_key."});
    names.push_back(name);
    items.push_back(pg::quoteIdentifier(name) + " pg_catalog." + column.type +
                    (column.not_null ? " NOT NULL" : ""));
    if (column.in_key) key.push_back(pg::quoteIdentifier(name));
  }
  if (!key.empty()) items.push_back("PRIMARY KEY (" + pg::join(key) + ')');
  runDdl("CREATE TABLE " + table + " (" + pg::join(items) + ')');
  return names;
}

}  // namespace

void execute(const CreateTable& statement) {
  using avro::Json;
  if (statement.envelope == "debezium" && statement.format.name != "avro" && statement.format.name != "json")
    pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED, "ENVELOPE DEBEZIUM needs FORMAT AVRO or JSON", "",
               "ENVELOPE UPSERT takes any format."});
  const Oid schema = pg::call(RangeVarGetAndCheckCreationNamespace, statement.name, NoLock, nullptr);
  if (pg::call(isAnyTempNamespace, schema))
    pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED, "a temporary table cannot read a source",
               "A background process writes it."});
  Definition table{.source = lockSource(statement.source)};
  if (statement.format.name == "avro")
    table.registry = makeAnchor(lockConnection(statement.format.registry, Service::Registry));
  table.json = Json::object({{"topic", Json::string(topicOf(table.source))},
                             {"format", Json::string(statement.format.name)},
                             {"envelope", Json::string(statement.envelope)},
                             {"include", statement.include}});
  const std::vector<TableColumn> columns = completeDefinition(statement, table);
  const std::string name =
      pg::call(quote_qualified_identifier, pg::call(get_namespace_name, schema), statement.name->relname);
  const std::vector<std::string> names = createColumns(name, columns);
  table.relation = pg::call(get_relname_relid, statement.name->relname, schema);
  const std::string id = defineTable(table, names);
  writeOffsets(id, {});
  writeStatus(table.relation, id, {.has_offsets = true});
}

}  // namespace kept::kafka
