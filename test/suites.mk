# The test targets that the top of the Makefile lists.

PYTHON3 ?= /usr/bin/python3
JOBS ?= $(shell nproc)
ISOLATION_SPECS = $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
# A server that is built without ICU, as conda-forge's 16 is, cannot run the tests of its collations.
SKIPPED_TESTS = $(if $(findstring --without-icu,$(shell $(PG_CONFIG) --configure)),collations)
TEST_TOOLS = $(dir $(PGXS))../test

# $(call run_suite,driver,input folder,tests) prints the differences when a test fails.
run_suite = rm -rf $(BUILD)/$@ && mkdir -p $(BUILD)/$@ && \
	test/server run --log $(BUILD)/$@/server.log $(TEST_TOOLS)/$(1) --bindir='$(bindir)' --inputdir=$(2) \
		--outputdir=$(BUILD)/$@ --load-extension=pg_kept $(3) || \
	{ head -n 300 $(BUILD)/$@/regression.diffs; echo "Results and the server's log: $(BUILD)/$@"; exit 1; }

STAGED_LIBRARY = $(if $(filter cmake,$(BUILDER)),$(BUILD)/cmake/pg_kept.so,$(LIBRARY))

$(BUILD)/cmake/pg_kept.so: FORCE
	@cmake -B $(@D) -DPG_CONFIG="$$(command -v $(PG_CONFIG))" -DCMAKE_BUILD_TYPE=None \
		-DKEPT_KAFKA=$(if $(WITH_KAFKA),ON,OFF) -DKEPT_WERROR=$(if $(WERROR),ON,OFF) --log-level=WARNING >/dev/null
	@MAKEFLAGS= cmake --build $(@D) -j $(JOBS) -- -s

STAGED_KAFKA = $(if $(WITH_KAFKA),$(dir $(STAGED_LIBRARY))pg_kept_kafka.so $(KAFKA_DATA))
$(BUILD)/cmake/pg_kept_kafka.so: $(BUILD)/cmake/pg_kept.so ;

stage: $(STAGED_LIBRARY) $(DATA_built) $(STAGED_KAFKA)
	@test/server stage $(STAGED_LIBRARY) $(DATA) $(DATA_built) $(STAGED_KAFKA)

regress: stage
	@$(if $(SKIPPED_TESTS),echo '1 skipped as the server has no ICU')
	@$(call run_suite,regress/pg_regress,.,$(or $(T),$(filter-out $(SKIPPED_TESTS),$(REGRESS))))

isolation: stage
	@$(call run_suite,isolation/pg_isolation_regress,test/isolation,$(or $(T),$(ISOLATION_SPECS)))

cluster: stage
	@cd test/cluster && $(PYTHON3) -m pytest $(subst test/cluster/,,$(T))

# dbt is in no Debian package, so this suite is no part of `make test`.
dbt: stage
	@test/setup dbt
	@cd test/dbt && ../../build/dbt/bin/python -m pytest $(subst test/dbt/,,$(T))

# Nor is a Kafka broker.
kafka:
	@test/setup kafka
	@$(MAKE) -s -j $(JOBS) stage
	@cd test/kafka && $(PYTHON3) -m pytest $(subst test/kafka/,,$(T))

random: stage
	@PYTHONPATH=test $(PYTHON3) test/random $(T)

random-keys: stage
	@PYTHONPATH=test $(PYTHON3) test/random/keys $(T)

random-partitions: stage
	@PYTHONPATH=test $(PYTHON3) test/random/partitions $(T)

random-histories: stage
	@PYTHONPATH=test:test/random $(PYTHON3) test/random/histories $(T)

bench: stage
	@PYTHONPATH=test $(PYTHON3) test/bench $(T)

bench-stale: stage
	@$(PYTHON3) test/refresh_stale.py

unit: unit-build
	@build/unit/unit_tests --gtest_brief=1 $(if $(T),--gtest_filter='$(T)')

unit-build:
	@cmake -S . -B build/unit -DKEPT_MODULE=OFF -DKEPT_UNIT_TESTS=ON -DKEPT_SANITIZE=ON \
		-DKEPT_WERROR=$(if $(WERROR),ON,OFF) -DCMAKE_BUILD_TYPE=None --log-level=WARNING >/dev/null
	@MAKEFLAGS= cmake --build build/unit -j $(JOBS) -- -s

# These run make anew after the set-up, which may have installed PGXS itself.
demo:
	@test/setup server
	@$(MAKE) -s -j $(JOBS) stage
	@test/server run test/demo/run

demo-kafka:
	@test/setup kafka
	@$(MAKE) -s -j $(JOBS) stage
	@PYTHONPATH=test $(PYTHON3) test/demo/kafka.py

test:
	@test/setup test
	@+test/all

test-versions:
	@+test/versions 15 16 17 18

lint:
	@test/setup lint
	@$(MAKE) -s -k -j $(JOBS) lint-format lint-layers lint-scripts $(if $(SINCE),,lint-warnings)
	@$(MAKE) -s lint-tidy

CXX_FILES = $(shell find src test control -name '*.[ch]pp' -o -name '*.h')
SHELL_SCRIPTS = $(shell grep -rlE '^.!/bin/(ba)?sh' .ci control test)

format:
	clang-format -i $(CXX_FILES)

lint-format:
	clang-format --dry-run --Werror $(CXX_FILES)

lint-layers:
	$(PYTHON3) test/lint/layers.py
	$(PYTHON3) test/lint/destructors.py

lint-scripts:
	shellcheck $(SHELL_SCRIPTS)
	$(PYTHON3) -m flake8 test
	MYPYPATH=test/random $(PYTHON3) -m mypy --config-file .mypy.ini test/harness test/lint/*.py test/random/*.py
	MYPYPATH=test:test/random/keys $(PYTHON3) -m mypy --config-file .mypy.ini test/random/keys/*.py
	MYPYPATH=test:test/bench $(PYTHON3) -m mypy --config-file .mypy.ini test/bench/*.py
	MYPYPATH=test:test/random/partitions $(PYTHON3) -m mypy --config-file .mypy.ini test/random/partitions/*.py
	MYPYPATH=test:test/random:test/random/histories $(PYTHON3) -m mypy --config-file .mypy.ini test/random/histories/*.py

lint-warnings:
	$(MAKE) WERROR=1 all
	$(MAKE) WERROR=1 unit-build

# A folder's own lint may miss what a change to one of its headers causes in another.
CHANGED_FILES = $(shell git diff --name-only '$(SINCE)' -- src test/unit; git ls-files -o --exclude-standard src test/unit)
CHANGED_FOLDERS = $(wildcard $(sort $(shell printf '%s\n' $(CHANGED_FILES) | cut -d/ -f1,2)))

lint-tidy:
	$(if $(SINCE),git rev-parse --verify '$(SINCE)^{commit}' >/dev/null)
	$(PYTHON3) test/lint/tidy.py $(or $(T),$(if $(SINCE),$(CHANGED_FOLDERS),src/* test/unit test/faults/*.cpp)) -- -std=c++20 $(MODULE_CPPFLAGS)

.PHONY: bench bench-stale stage regress isolation cluster dbt kafka random random-keys random-partitions random-histories unit unit-build demo demo-kafka test test-versions
.PHONY: format lint lint-format lint-layers lint-scripts lint-warnings lint-tidy
