#include "kafka/objects/connection.hpp"

#include "catalog/readers.hpp"
#include "catalog/tables/system_table.hpp"
#include "kafka/objects/sql.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "foreign/foreign.h"
}

namespace kept::kafka {
namespace {

// None names a file or a library.
constexpr ConnectionOption kConnectionOptions[] = {
    {"brokers", Service::Kafka, false, "bootstrap.servers"},
    {"security_protocol", Service::Kafka, false, "security.protocol"},
    {"sasl_mechanisms", Service::Kafka, false, "sasl.mechanisms"},
    {"sasl_username", Service::Kafka, true, "sasl.username"},
    {"sasl_password", Service::Kafka, true, "sasl.password"},
    {"ssl_certificate_authority", std::nullopt, false, "ssl.ca.pem"},
    {"ssl_certificate", Service::Kafka, true, "ssl.certificate.pem"},
    {"ssl_key", Service::Kafka, true, "ssl.key.pem"},
    {"url", Service::Registry, false, nullptr},
    {"username", Service::Registry, true, nullptr},
    {"password", Service::Registry, true, nullptr}};

constexpr std::size_t kLongestTopic = 249;

std::string inCapitals(std::string text) {
  for (char& letter : text) letter = static_cast<char>(pg_ascii_toupper(letter));
  return text;
}

bool isMadeOf(std::string_view text, std::string_view signs) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return (!IS_HIGHBIT_SET(letter) && isalnum(letter) != 0) || signs.find(letter) != std::string_view::npos;
  });
}

bool isOneOf(const std::string& value, std::initializer_list<std::string_view> allowed) {
  return std::ranges::count(allowed, inCapitals(value)) > 0;
}

std::vector<std::string> brokersIn(const std::string& list) {
  constexpr const char* kBlanks = " \t\r\n";
  std::vector<std::string> brokers;
  std::istringstream items(list + ',');
  for (std::string item; std::getline(items, item, ',');) {
    item.erase(item.find_last_not_of(kBlanks) + 1);
    brokers.push_back(item.erase(0, item.find_first_not_of(kBlanks)));
  }
  return brokers;
}

bool isBrokerList(const std::string& list) {
  for (const std::string& item : brokersIn(list)) {
    const std::size_t colon = item.rfind(':');
    if (!isMadeOf(item, ".-_:[]") || colon == 0) return false;
    if (colon == std::string::npos || item.back() == ']') continue;
    const std::string port = item.substr(colon + 1);
    if (port.empty() || port.size() > 5 || port.find_first_not_of("0123456789") != std::string::npos)
      return false;
    if (std::stoi(port) < 1 || std::stoi(port) > 65535) return false;
  }
  return true;
}

// Null if it is good.
const char* hintForValue(const std::string& name, const std::string& value) {
  if (name == "brokers" && !isBrokerList(value)) return "Give each broker as 'host:port'.";
  if (name == "security_protocol" && !isOneOf(value, {"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}))
    return "The protocols are PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL.";
  if (name == "sasl_mechanisms" && !isOneOf(value, {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}))
    return "The mechanisms are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.";
  if (name.starts_with("ssl_") && value.find("-----BEGIN ") == std::string::npos)
    return "Give the PEM text itself, and not the name of a file.";
  if (name == "url" &&
      (!(value.starts_with("http://") || value.starts_with("https://")) || !isMadeOf(value, ".-_:[]/%~")))
    return "Give it as 'https://host:port', with any secret in USERNAME and PASSWORD.";
  if (name == "topic" &&
      (!isMadeOf(value, ".-_") || value.size() > kLongestTopic || value == "." || value == ".."))
    return "A topic's name has 1 to 249 letters, digits, dots, hyphens and underscores.";
  return nullptr;
}

ForeignServer* serverOf(Oid connection) { return pg::call(GetForeignServer, connection); }

bool isConnection(Oid server) {
  return serverOf(server)->fdwid == pg::call(get_foreign_data_wrapper_oid, kWrapper, true);
}

// A role's own mapping goes before that of PUBLIC.
Properties allOptions(Oid connection, Service service, Oid role) {
  requireUsage(connection, service, role);
  Properties options = optionsIn(serverOf(connection)->options);
  for (const Oid user : {role, InvalidOid}) {
    const pg::CachedRow mapping(USERMAPPINGUSERSERVER, user, connection);
    if (!mapping) continue;
    if (const auto secrets = mapping.attribute(Anum_pg_user_mapping_umoptions))
      options.merge(optionsIn(pg::call(untransformRelOptions, *secrets)));
    break;
  }
  return options;
}

std::string protocolIn(const Properties& options) {
  if (options.contains("security_protocol")) return inCapitals(options.at("security_protocol"));
  return options.contains("sasl_username") || options.contains("sasl_mechanisms") ? "SASL_SSL" : "SSL";
}

}  // namespace

std::span<const ConnectionOption> connectionOptions() { return kConnectionOptions; }

Properties optionsIn(const List* options) {
  Properties found;
  for (auto* option : pg::each<DefElem>(options)) found[option->defname] = pg::call(defGetString, option);
  return found;
}

void checkOptions(const Properties& options, Oid catalog) {
  std::vector<std::string> valid;
  if (catalog == ForeignTableRelationId) valid.emplace_back("topic");
  for (const ConnectionOption& option : kConnectionOptions) {
    if (catalog == (option.secret ? UserMappingRelationId : ForeignServerRelationId))
      valid.emplace_back(option.name);
  }
  for (const auto& [name, value] : options) {
    if (std::ranges::count(valid, name) == 0)
      pg::raise(
          {ERRCODE_FDW_INVALID_OPTION_NAME, "invalid option \"" + name + '"', "",
           valid.empty() ? "There are no options here." : "The options here are " + pg::join(valid) + '.'});
    if (const char* hint = hintForValue(name, value))
      pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "invalid value for option \"" + name + '"', "", hint});
  }
  if (catalog == ForeignServerRelationId && options.contains("brokers") == options.contains("url"))
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, "a connection needs either brokers or a URL", "",
               "Give BROKER 'host:port' for Kafka, or URL 'https://host' for a schema registry."});
}

void checkTogether(const Properties& options) {
  const auto refuse = [](const std::string& message, const std::string& hint) {
    pg::raise({ERRCODE_INVALID_PARAMETER_VALUE, message, "", hint});
  };
  for (const auto& [first, second] : {std::pair("sasl_username", "sasl_password"),
                                      {"ssl_certificate", "ssl_key"},
                                      {"username", "password"}}) {
    if (options.contains(first) != options.contains(second))
      refuse(std::string("options \"") + first + "\" and \"" + second + "\" go together",
             "Give both or neither.");
  }
  if (options.contains("url")) return;
  const std::string protocol = protocolIn(options);
  if (protocol.starts_with("SASL") && !options.contains("sasl_username"))
    refuse("protocol " + protocol + " needs a user", "Give SASL USERNAME and SASL PASSWORD.");
  for (const auto& [name, value] : options) {
    if ((name.starts_with("sasl_") && !protocol.starts_with("SASL")) ||
        (name.starts_with("ssl_") && !protocol.ends_with("SSL")))
      refuse(std::string("protocol ").append(protocol).append(" does not use option \"").append(name) + '"',
             "Choose another SECURITY PROTOCOL.");
  }
}

Oid findConnection(const std::string& name) {
  const Oid server = pg::call(get_foreign_server_oid, name.c_str(), true);
  return OidIsValid(server) && isConnection(server) ? server : InvalidOid;
}

Oid lockConnection(const std::string& name, Service service) {
  const Oid connection = findConnection(name);
  if (!OidIsValid(connection))
    pg::raise({ERRCODE_UNDEFINED_OBJECT, "connection \"" + name + "\" does not exist", "",
               "Make it with CREATE CONNECTION."});
  requireUsage(connection, service, GetUserId());
  pg::call(LockDatabaseObject, ForeignServerRelationId, connection, 0, AccessShareLock);
  if (findConnection(name) != connection) return lockConnection(name, service);
  return connection;
}

void requireUsage(Oid connection, Service service, Oid role) {
  if (!OidIsValid(connection)) pg::raise({ERRCODE_UNDEFINED_OBJECT, "the definition names no connection"});
  const std::string name = connectionName(connection);
  if (!DatumGetBool(pg::call(DirectFunctionCall3Coll, has_server_privilege_id_id, InvalidOid, role,
                             connection, catalog::textDatum("USAGE")))) {
    const std::string role_name = pg::quoteIdentifier(pg::call(GetUserNameFromId, role, false));
    pg::raise({ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied for connection \"" + name + '"',
               "Role " + role_name + " lacks USAGE on it.",
               "Its owner can run GRANT USAGE ON FOREIGN SERVER " + pg::quoteIdentifier(name) + " TO " +
                   role_name + ';'});
  }
  if (!optionsIn(serverOf(connection)->options).contains(service == Service::Kafka ? "brokers" : "url"))
    pg::raise({ERRCODE_WRONG_OBJECT_TYPE, "connection \"" + name + "\" is not to " +
                                              (service == Service::Kafka ? "Kafka" : "a schema registry")});
}

Properties brokerProperties(Oid connection, Oid role) {
  const Properties options = allOptions(connection, Service::Kafka, role);
  checkTogether(options);
  Properties properties{{"sasl.mechanisms", "PLAIN"}};  // librdkafka's default would run a program
  for (const ConnectionOption& option : kConnectionOptions) {
    if (option.property != nullptr && options.contains(option.name))
      properties[option.property] = toUtf8(options.at(option.name));
  }
  properties["bootstrap.servers"] = pg::join(brokersIn(options.at("brokers")), ",");
  properties["security.protocol"] = protocolIn(options);
  properties["sasl.mechanisms"] = inCapitals(properties["sasl.mechanisms"]);
  return properties;
}

RegistryAddress registryAddress(Oid connection, Oid role) {
  Properties options = allOptions(connection, Service::Registry, role);
  return {options["url"], toUtf8(options["username"]), toUtf8(options["password"]),
          options["ssl_certificate_authority"]};
}

std::string connectionName(Oid connection) { return serverOf(connection)->servername; }

// A broker is in one cluster, so one that both name is enough.
bool sameBrokers(Oid first, Oid second) {
  if (!OidIsValid(first) || !OidIsValid(second)) return false;
  const auto brokers = [](Oid connection) {
    return brokersIn(inCapitals(optionsIn(serverOf(connection)->options)["brokers"]));
  };
  const std::vector<std::string> ours = brokers(first);
  return std::ranges::find_first_of(ours, brokers(second)) != ours.end();
}

Oid findSource(const std::string& name) {
  const Oid source =
      pg::call(get_relname_relid, name.c_str(), pg::call(get_namespace_oid, kSourceSchema, false));
  return OidIsValid(connectionOf(source)) ? source : InvalidOid;
}

std::string topicOf(Oid source) { return optionsIn(pg::call(GetForeignTable, source)->options)["topic"]; }

Oid findAnchor(Oid connection) {
  for (const auto& [kind, object] : catalog::dependentsOf(ForeignServerRelationId, connection)) {
    if (kind == RelationRelationId && pg::call(get_rel_namespace, object) == pg::extensionSchema())
      return object;
  }
  return InvalidOid;
}

Oid makeAnchor(Oid connection) {
  if (!OidIsValid(findAnchor(connection)))
    pg::call(LockDatabaseObject, ForeignServerRelationId, connection, 1, ExclusiveLock);
  if (const Oid anchor = findAnchor(connection)) return anchor;
  const std::string name = connectionName(connection);
  const char* table =
      pg::call(ChooseRelationName, name.c_str(), nullptr, "connection", pg::extensionSchema(), false);
  const AsSuperuser superuser;
  runDdl("CREATE FOREIGN TABLE kept." + pg::quoteIdentifier(table) + " () SERVER " +
         pg::quoteIdentifier(name));
  return findAnchor(connection);
}

Oid connectionOf(Oid source_or_anchor) {
  const pg::CachedRow table(FOREIGNTABLEREL, source_or_anchor);
  const Oid server = table ? table.form<FormData_pg_foreign_table>()->ftserver : InvalidOid;
  return OidIsValid(server) && isConnection(server) ? server : InvalidOid;
}

}  // namespace kept::kafka

KEPT_FUNCTION(kept_kafka_validator) {
  using namespace kept;
  kafka::checkOptions(kafka::optionsIn(pg::call(untransformRelOptions, PG_GETARG_DATUM(0))),
                      PG_GETARG_OID(1));
  PG_RETURN_VOID();
}
