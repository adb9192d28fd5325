CREATE MATERIALIZED VIEW branch_totals
WITH (kept.schema = 'bid int PRIMARY KEY, accounts int8 NOT NULL, balance int8 NOT NULL') AS
SELECT bid, count(*), sum(abalance) FROM pgbench_accounts JOIN pgbench_branches USING (bid) GROUP BY bid;

CREATE MATERIALIZED VIEW teller_activity
WITH (kept.schema = 'tid int PRIMARY KEY, transfers int8 NOT NULL, total int8 NOT NULL, largest int') AS
SELECT tid, count(*), sum(delta), max(delta) FROM pgbench_history GROUP BY tid;

CREATE MATERIALIZED VIEW overdrawn
WITH (kept.schema = 'aid int PRIMARY KEY, balance int NOT NULL') AS
SELECT aid, abalance FROM pgbench_accounts WHERE abalance < 0;
