# pg_kept_kafka, which is built where the headers of librdkafka and libcurl are present.

KAFKA_HEADERS = -include librdkafka/rdkafka.h -include curl/curl.h
WITH_KAFKA := $(if $(filter no,$(KAFKA)),,$(shell $(CXX) -E $(KAFKA_HEADERS) -xc++ /dev/null >/dev/null 2>&1 && echo yes))
KAFKA_OBJECTS := $(if $(UNITS),$(BUILD)/kafka.unit.o,$(filter $(BUILD)/kafka/%,$(FILE_OBJECTS)))
KAFKA_LIBRARY := $(BUILD)/pg_kept_kafka.so
KAFKA_DATA := $(wildcard control/kafka/pg_kept_kafka*)

-include $(KAFKA_OBJECTS:.o=.d)

$(BUILD)/kafka.inputs: FORCE
	$(call record,$(KAFKA_OBJECTS))

# It finds pg_kept's symbols in the server, which has loaded that library first.
$(KAFKA_LIBRARY): $(KAFKA_OBJECTS) $(BUILD)/kafka.inputs
	$(if $(V),,@echo LINK $@;) $(CXX) -shared $(SANITIZERS) -o $@ $(KAFKA_OBJECTS) $(LDFLAGS) -lrdkafka -lcurl -pthread

all: $(if $(WITH_KAFKA),$(KAFKA_LIBRARY))
install: install-kafka
uninstall: uninstall-kafka

ifneq ($(WITH_KAFKA),)
install-kafka: $(KAFKA_LIBRARY)
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)' '$(DESTDIR)$(datadir)/extension'
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/'
	$(INSTALL_DATA) $(KAFKA_DATA) '$(DESTDIR)$(datadir)/extension/'
else ifeq ($(KAFKA),no)
install-kafka:
else
install-kafka:
	@echo 'pg_kept_kafka is not built: it needs the headers of librdkafka and libcurl (librdkafka-dev, libcurl4-openssl-dev)'
endif

uninstall-kafka:
	rm -f '$(DESTDIR)$(pkglibdir)/$(notdir $(KAFKA_LIBRARY))' \
		$(foreach file,$(notdir $(KAFKA_DATA)),'$(DESTDIR)$(datadir)/extension/$(file)')

.PHONY: install-kafka uninstall-kafka
