-- The grammar of kept.execute.
CREATE SCHEMA declare_execute;
SET search_path = declare_execute;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE TABLE t (id int PRIMARY KEY, s text);
INSERT INTO t VALUES (1, 'a;b'), (2, 'c');
\pset format unaligned
\pset tuples_only on

CALL kept.execute($$
  CREATE MATERIALIZED VIEW typed (
    id bigint,  -- a comment; with (noise
    "S" varchar(3) NOT NULL,
    CONSTRAINT typed_key PRIMARY KEY (id)
  ) AS SELECT id, s FROM t WHERE s <> ';';
  create materialized view declare_execute.bare (a, b) as select * from typed;;
  CREATE OR REPLACE MATERIALIZED VIEW unlisted AS WITH q AS (SELECT 1 AS one) SELECT * FROM q WITH NO DATA;
  CREATE MATERIALIZED VIEW IF NOT EXISTS typed (x int) AS SELECT 1;
  CREATE MATERIALIZED VIEW asserted WITH (ASSERT NOT NULL id, assert not null "s") AS SELECT * FROM t;
  CREATE MATERIALIZED VIEW mixed (id, s) IN CLUSTER reports
  WITH (ASSERT NOT NULL id, maintain = 'manual', ASSERT NOT NULL s, fillfactor = 50, kept.notify = x) AS SELECT * FROM t;
$$);
SELECT objname, label::jsonb - 'settings' - 'format' FROM pg_seclabels
WHERE objtype = 'materialized view' AND objnamespace = 'declare_execute'::regnamespace ORDER BY 1;
INSERT INTO t VALUES (3, 'd');
CALL kept.sync('bare');
SELECT * FROM bare ORDER BY a;

-- Errors point at their place in the whole text, and undo the statements before them.
CALL kept.execute($$CREATE MATERIALIZED VIEW undone AS SELECT 'é';
CREATE MATERIALIZED VIEW v ("é" int, b texxt) AS SELECT id, s FROM t$$);
SELECT to_regclass('undone') IS NULL;
CALL kept.execute('CREATE MATERIALIZED VIEW v ("éé" int) AS SELECT nope FROM t');
CALL kept.execute('CREATE MATERIALIZED VIEW v ("éé" int) AS SELECT 1 FROM FROM');
CALL kept.execute('CREATE MATERIALIZED VIEW v (a int DEFAULT 1) AS SELECT 1');
CALL kept.execute('CREATE MATERIALIZED VIEW v (a int NOT) AS SELECT 1');
CALL kept.execute('CREATE MATERIALIZED VIEW v (a int, b) AS SELECT 1, 2');
CALL kept.execute('CREATE MATERIALIZED VIEW v (a int AS SELECT 1');
CALL kept.execute('CREATE MATERIALIZED VIEW v WITH (ASSERT NULL a) AS SELECT 1');
CALL kept.execute('CREATE MATERIALIZED VIEW v WITH (ASSERT NOT NULL a b) AS SELECT 1');
CALL kept.execute('CREATE MATERIALIZED VIEW v; CREATE MATERIALIZED VIEW w AS SELECT 1');
CALL kept.execute($$CREATE MATERIALIZED VIEW v AS SELECT 'open$$);
CALL kept.execute('CREATE MATERIALIZED VIEW v (a int) WITH (ASSERT NOT NULL a) AS SELECT 1');
CALL kept.execute($$CREATE MATERIALIZED VIEW v (a int) WITH (schema = 'a int') AS SELECT 1$$);
CALL kept.execute('CREATE REPLACEMENT MATERIALIZED VIEW v AS SELECT 1');
CALL kept.execute('ALTER MATERIALIZED VIEW v APPLY REPLACEMENT');
CALL kept.execute('ALTER SCHEMA a SWAP WITH b c');
CALL kept.execute('TRUNCATE t');
CALL kept.execute(' -- nothing');
CALL kept.execute(NULL);

DROP SCHEMA declare_execute CASCADE;
