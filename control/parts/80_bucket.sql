-- Apache Iceberg's bucket transform, for each type that it is defined on.

CREATE FUNCTION kept.bucket(n integer, value int2) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_int2';
COMMENT ON FUNCTION kept.bucket(integer, int2) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value int4) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_int4';
COMMENT ON FUNCTION kept.bucket(integer, int4) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value int8) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_int8';
COMMENT ON FUNCTION kept.bucket(integer, int8) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value numeric) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_numeric';
COMMENT ON FUNCTION kept.bucket(integer, numeric) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value date) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_date';
COMMENT ON FUNCTION kept.bucket(integer, date) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value time) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_int8';
COMMENT ON FUNCTION kept.bucket(integer, time) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value timestamp) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_timestamp';
COMMENT ON FUNCTION kept.bucket(integer, timestamp) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value timestamptz) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_timestamp';
COMMENT ON FUNCTION kept.bucket(integer, timestamptz) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value text) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_text';
COMMENT ON FUNCTION kept.bucket(integer, text) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value uuid) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_uuid';
COMMENT ON FUNCTION kept.bucket(integer, uuid) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';

CREATE FUNCTION kept.bucket(n integer, value bytea) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_bytea';
COMMENT ON FUNCTION kept.bucket(integer, bytea) IS 'the bucket, from 0 to n - 1, that Apache Iceberg gives the value';
