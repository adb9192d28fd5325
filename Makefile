# make, make install, make uninstall   build and install the extension
# make installcheck                    pg_regress against a running server that preloads pg_kept
#
# These install their own Debian packages, and use scratch servers on private sockets:
# make demo                            views over pgbench's tables, under load
# make demo-kafka                      a topic's schema changes under a view, with a real broker
# make test                            every suite below
# make test-versions                   make test on PostgreSQL 15 to 18 (16 to 18 from conda-forge)
# make lint                            formatters, linters and compiler warnings; see also make format
# make lint SINCE=HEAD~3               quicker: no compile, and clang-tidy only on the folders that changed
#
# make unit      [T='Keys.*']          test/unit, under ASan and UBSan
# make regress   [T='name ...']        sql/NAME.sql against expected/NAME.out
# make isolation [T='name ...']        test/isolation/specs/NAME.spec
# make cluster   [T='-k crash']        test/cluster; T goes to pytest
# make random    [T='--seed 7']        the differential test; T=--help lists its options
# make random-keys [T='--seed 7']      looks for rows that refute an inferred key
# make random-partitions [T='--seed 7']  looks for a stale target that is missed, or a row that is skipped
# make random-histories [T='--seed 7']   savepoints, cancelled DDL, crashes and injected errors, at random
# make dbt       [T='-k contract']     contrib/dbt under dbt, which it installs from PyPI; no part of make test
# make kafka     [T='-k restart']      test/kafka against a broker, which it gets with Maven; no part of make test
# make bench     [T='writers']         the benchmark; T=--help lists its options
# make bench-stale FLIGHTS_DATA=folder  kept.refresh_stale against a stock REFRESH
# make stage                           build for `test/server start|psql|log|stop`
# make dist, make deb                  a PGXN archive and a Debian package, in build/
#
# PG_CONFIG=path chooses the server, WERROR=1 makes warnings errors, and SANITIZE=1 builds the module
# under ASan and UBSan. OPT=-O0 rebuilds quickly after an edit: it compiles file by file, where other
# builds compile a folder at a time (UNITS=1). BUILDER=cmake runs the tests on an unoptimized build by
# CMake. KAFKA=no leaves pg_kept_kafka out. All may be set in the environment.

PG_CONFIG ?= pg_config
OPT ?= -O2 -g1
UNITS ?= $(if $(filter -O0,$(OPT)),,1)
export PG_CONFIG

EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" control/pg_kept.control)
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
PG_MAJOR := $(shell $(PG_CONFIG) --version 2>/dev/null | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
BUILD := build/pg$(PG_MAJOR)$(if $(SANITIZE),-sanitize)

SOURCES := $(sort $(wildcard src/*.cpp src/*/*.cpp src/*/*/*.cpp))
FOLDERS := $(filter-out kafka,$(patsubst src/%/,%,$(wildcard src/*/)))
FILE_OBJECTS := $(SOURCES:src/%.cpp=$(BUILD)/%.o)
OBJECTS := $(if $(UNITS),$(FOLDERS:%=$(BUILD)/%.unit.o) $(BUILD)/module.o,$(filter-out $(BUILD)/kafka/%,$(FILE_OBJECTS)))
LIBRARY := $(BUILD)/pg_kept.so
SQL_PARTS := $(sort $(wildcard control/parts/*.sql))

MODULEDIR = extension
DATA = control/pg_kept.control $(wildcard control/pg_kept--*--*.sql)
DATA_built = $(BUILD)/pg_kept--$(EXTVERSION).sql
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=pg_kept --outputdir=$(BUILD)
EXTRA_CLEAN = build
override with_llvm = no

ifneq ($(PGXS),)
include $(PGXS)
else ifneq ($(filter-out demo demo-kafka test test-versions lint unit dist,$(or $(MAKECMDGOALS),all)),)
$(error $(PG_CONFIG) finds no PostgreSQL server headers: run test/setup build, or set PG_CONFIG)
endif

# The module has rules of its own, since those of PGXS put every server's objects beside the sources.
# A server may name a compiler that only its packager had.
ifeq ($(shell command -v $(firstword $(CXX))),)
CXX = c++
endif
CCACHE := $(if $(shell command -v ccache),CCACHE_NOHASHDIR=1 ccache)

SERVER_CPPFLAGS = $(patsubst -I%,-isystem %,$(filter -I/% -D_GNU_SOURCE,$(CPPFLAGS) $(ICU_CFLAGS)))
MODULE_CPPFLAGS = -Isrc $(SERVER_CPPFLAGS) -idirafter control/compat -DPG_KEPT_VERSION=\"$(EXTVERSION)\"
SANITIZERS = $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
MODULE_CXXFLAGS = -std=c++20 $(OPT) -Wall -Wextra -fPIC -fwrapv -fno-strict-aliasing \
	-fstack-protector-strong -fno-omit-frame-pointer -fvisibility-inlines-hidden \
	-fno-semantic-interposition $(SANITIZERS) $(PG_CXXFLAGS)
MODULE_LIBS = $(or $(strip $(ICU_LIBS)),-licui18n -licuuc)
COMPILE = $(CXX) $(MODULE_CPPFLAGS) $(MODULE_CXXFLAGS) $(if $(WERROR),-Werror)

# Rewrites a file only when its text differs, so that new flags or a removed source cause a rebuild.
record = @mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' >$@

$(BUILD)/flags: FORCE
	$(call record,$(COMPILE))

$(BUILD)/inputs: FORCE
	$(call record,$(OBJECTS) $(SQL_PARTS))

define compile
	@mkdir -p $(@D)
	$(if $(V),,@echo CXX $*;) $(CCACHE) $(COMPILE) $(1) -fdebug-prefix-map='$(CURDIR)'=. -MMD -MP -c -o $@ $<
endef

$(BUILD)/%.o: src/%.cpp $(BUILD)/flags
	$(call compile)

$(BUILD)/%.unit.cpp: FORCE
	@mkdir -p $(@D); text=$$(printf '#include "%s"\n' $(patsubst src/%,%,$(filter src/$*/%,$(SOURCES)))); \
		echo "$$text" | cmp -s - $@ || echo "$$text" >$@

# GCC's optimizer takes each move of a small_vector for an over-read.
$(BUILD)/%.unit.o: $(BUILD)/%.unit.cpp $(BUILD)/flags
	$(call compile,-Wno-subobject-linkage -Wno-stringop-overread)

.PRECIOUS: $(BUILD)/%.unit.cpp
-include $(OBJECTS:.o=.d)

$(LIBRARY): $(OBJECTS) $(BUILD)/inputs
	$(if $(V),,@echo LINK $@;) $(CXX) -shared $(SANITIZERS) -Wl,-Bsymbolic -o $@ $(OBJECTS) $(LDFLAGS) $(MODULE_LIBS)

$(DATA_built): $(SQL_PARTS) $(BUILD)/inputs
	@cat /dev/null $(SQL_PARTS) >$@

all: $(LIBRARY)
install: install-library
uninstall: uninstall-library

install-library: $(LIBRARY)
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/'

uninstall-library:
	rm -f '$(DESTDIR)$(pkglibdir)/$(notdir $(LIBRARY))'

include control/kafka/kafka.mk test/suites.mk control/packaging/packages.mk

.PHONY: FORCE all install uninstall install-library uninstall-library
