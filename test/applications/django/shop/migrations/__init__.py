"""The shop's schema, through the changes that applications usually make."""
