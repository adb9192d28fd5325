// CREATE CONNECTION and CREATE SOURCE. Neither connects to anything.
#include "kafka/objects/sql.hpp"
#include "kafka/statements/statements.hpp"
#include "pg/hooks/utility.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_foreign_table.h"
}

namespace kept::kafka {
namespace {

List* optionList(const Properties& options, bool secret) {
  List* list = NIL;
  for (const ConnectionOption& option : connectionOptions()) {
    if (option.secret != secret || !options.contains(option.name)) continue;
    auto* value = pg::as<Node>(pg::call(makeString, pg::copyText(options.at(option.name))));
    pg::append(list, pg::call(makeDefElem, pg::copyText(option.name), value, -1));
  }
  return list;
}

}  // namespace

// Built as trees, so that no hook sees a text with the secrets.
void execute(const CreateConnection& statement) {
  auto* server = KEPT_NODE(CreateForeignServerStmt);
  server->servername = pg::copyText(statement.name);
  server->fdwname = pg::copyText(kWrapper);
  server->options = optionList(statement.options, false);
  pg::runUtility(pg::as<Node>(server), "CREATE SERVER " + pg::quoteIdentifier(statement.name));
  pg::call(CommandCounterIncrement);
  checkTogether(statement.options);

  // Only the server's owner can read the mapping of PUBLIC, and whoever has USAGE connects with it.
  auto* mapping = KEPT_NODE(CreateUserMappingStmt);
  mapping->user = KEPT_NODE(RoleSpec);
  mapping->user->roletype = ROLESPEC_PUBLIC;
  mapping->servername = server->servername;
  mapping->options = optionList(statement.options, true);
  if (mapping->options != NIL)
    pg::runUtility(pg::as<Node>(mapping),
                   "CREATE USER MAPPING FOR PUBLIC SERVER " + pg::quoteIdentifier(statement.name));
}

void execute(const CreateSource& statement) {
  const Oid connection = lockConnection(statement.from.connection, Service::Kafka);
  checkOptions({{"topic", statement.from.topic}}, ForeignTableRelationId);
  if (OidIsValid(findSource(statement.name)))
    pg::raise({ERRCODE_DUPLICATE_OBJECT, "source \"" + statement.name + "\" already exists"});
  const std::string table =
      "FOREIGN TABLE " + std::string(kSourceSchema) + '.' + pg::quoteIdentifier(statement.name);
  const std::string owner = pg::quoteIdentifier(pg::call(GetUserNameFromId, GetUserId(), false));
  const AsSuperuser superuser;
  runDdl("CREATE " + table + " () SERVER " + pg::quoteIdentifier(connectionName(connection)) +
         " OPTIONS (topic " + pg::quoteLiteral(statement.from.topic) + ')');
  runDdl("ALTER " + table + " OWNER TO " + owner);
}

}  // namespace kept::kafka
