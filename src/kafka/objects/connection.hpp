// A connection is a foreign server of the wrapper pg_kept_kafka, and has its secrets in a user mapping.
// A source is a foreign table of such a server, with no columns, in schema kept_sources.
#pragma once

#include <span>

#include "kafka/broker/client.hpp"
#include "kafka/broker/registry.hpp"
#include "pg/fwd.hpp"

namespace kept::kafka {

inline constexpr const char* kWrapper = "pg_kept_kafka";
inline constexpr const char* kSourceSchema = "kept_sources";

enum class Service { Kafka, Registry };

struct ConnectionOption {
  const char* name;  // of the foreign server's or the mapping's option; a statement has spaces in it
  std::optional<Service> service;  // nothing for both
  bool secret;
  const char* property;  // librdkafka's
};
std::span<const ConnectionOption> connectionOptions();

// Each raises for an unknown name or a bad value, which it never quotes.
void checkOptions(const Properties& options, Oid catalog);
void checkTogether(const Properties& options);  // those of a server and its mapping
Properties optionsIn(const List* options);

// These raise unless it exists and is such a connection, and the role may use it.
Oid lockConnection(const std::string& name, Service service);  // for the current user
void requireUsage(Oid connection, Service service, Oid role);
Properties brokerProperties(Oid connection, Oid role);
RegistryAddress registryAddress(Oid connection, Oid role);

Oid findConnection(const std::string& name);  // InvalidOid if there is none
std::string connectionName(Oid connection);
bool sameBrokers(Oid first, Oid second);

Oid findSource(const std::string& name);  // the same
std::string topicOf(Oid source);

// Only a foreign table can depend on a server in a way that a dump keeps. So a connection has one in schema
// kept, its anchor, for others to depend on.
Oid findAnchor(Oid connection);
Oid makeAnchor(Oid connection);          // unless it has one
Oid connectionOf(Oid source_or_anchor);  // InvalidOid for any other relation

}  // namespace kept::kafka
