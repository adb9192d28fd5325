# The test targets that the top of the Makefile lists.

PYTHON3 ?= /usr/bin/python3
JOBS ?= $(shell nproc)
ISOLATION_SPECS = $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
TEST_TOOLS = $(dir $(PGXS))../test

# $(call run_suite,driver,input folder,tests) prints the differences when a test fails.
run_suite = rm -rf $(BUILD)/$@ && mkdir -p $(BUILD)/$@ && \
	test/server run --log $(BUILD)/$@/server.log $(TEST_TOOLS)/$(1) --bindir='$(bindir)' --inputdir=$(2) \
		--outputdir=$(BUILD)/$@ --load-extension=pg_kept $(3) || \
	{ head -n 300 $(BUILD)/$@/regression.diffs; echo "Results and the server's log: $(BUILD)/$@"; exit 1; }

stage: all
	@test/server stage $(LIBRARY) $(DATA) $(DATA_built)

regress: stage
	@$(call run_suite,regress/pg_regress,.,$(or $(T),$(REGRESS)))

isolation: stage
	@$(call run_suite,isolation/pg_isolation_regress,test/isolation,$(or $(T),$(ISOLATION_SPECS)))

cluster: stage
	@cd test/cluster && $(PYTHON3) -m pytest $(T)

random: stage
	@PYTHONPATH=test $(PYTHON3) test/random $(T)

unit:
	@cmake -S . -B build/unit -DKEPT_MODULE=OFF -DKEPT_UNIT_TESTS=ON -DKEPT_SANITIZE=ON \
		-DKEPT_WERROR=$(if $(WERROR),ON,OFF) -DCMAKE_BUILD_TYPE=None --log-level=WARNING >/dev/null
	@MAKEFLAGS= cmake --build build/unit -j $(JOBS) -- -s
	@build/unit/unit_tests --gtest_brief=1 $(if $(T),--gtest_filter='$(T)')

.PHONY: stage regress isolation cluster random unit
