name: pg_kept
version: 0.2.0
config-version: 2
require-dbt-version: [">=1.9.0", "<2.0.0"]

on-run-start:
  - "{{ pg_kept.check_materialized_views() }}{{ pg_kept.sync_models() }}"
