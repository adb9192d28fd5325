"""The package in contrib/dbt, under the real dbt. docs/dbt.md says what it promises."""

import shutil
import subprocess

from conftest import PACKAGE

TOTALS = "select customer, sum(amount) as total from raw.orders group by customer"
TOP = "select customer, total from {{ ref('totals') }} where total > 10"
CUSTOMER = {"name": "customer", "data_type": "string", "constraints": [{"type": "primary_key"}]}
TOTAL = {"name": "total", "data_type": "bigint", "constraints": [{"type": "not_null"}]}
ORDERS = {"name": "Orders", "quote": True, "data_type": "bigint"}
INDEXES = "SELECT indexrelid, pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 'totals'::regclass ORDER BY 1"


def contracted(project, sql, *columns, **config):
    project.model("totals", sql, properties={"columns": columns}, contract={"enforced": True}, **config)


def may_read(project, role, name):
    return project.db.value("SELECT has_table_privilege(%s, %s, 'SELECT')", role, name)


def test_installed_from_git_a_changed_model_is_replaced_in_place(project, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    shutil.copytree(PACKAGE, repository / "contrib" / "dbt")
    commit = "git init -qb main && git add . && git -c user.name=test -c user.email=test@example.com commit -qm package"
    subprocess.run(commit, shell=True, cwd=repository, check=True)
    package = {"git": f"file://{repository}", "subdirectory": "contrib/dbt", "revision": "main", "warn-unpinned": False}
    project.write("packages.yml", {"packages": [package]})
    shutil.rmtree(project.folder / "dbt_packages")
    assert project.invoke("deps").success

    project.model("totals", f"{TOTALS} having customer not like '%''\\%' -- a comment")
    project.model("top", TOP)
    assert project.run()["totals"] == "CREATED"
    made = project.relations()
    catalog_rows = "SELECT xmin::text FROM pg_class WHERE relnamespace = 'shop'::regnamespace ORDER BY oid"
    versions = project.db.execute(catalog_rows)
    assert project.run()["totals"] == "UNCHANGED" and project.db.execute(catalog_rows) == versions

    project.write("read.sql", "SELECT 1 / (count(*) = 2)::int FROM shop.totals; SELECT count(*) FROM shop.top")
    readers = project.server.spawn("pgbench", "-n", "-T3600", "-R200", "-f", project.folder / "read.sql")
    project.model("totals", "select count(*) as n, customer, sum(amount * 3) as total from raw.orders group by 2")
    assert project.run("run -s totals")["totals"] == "REPLACED"
    assert readers.poll() is None, readers.communicate()
    assert project.relations() == made
    assert project.rows("totals") == [("a", 90, 2), ("b", 15, 1)] and project.rows("top") == [("a", 90), ("b", 15)]
    assert project.run()["totals"] == "UNCHANGED"


def test_a_contract_is_the_schema(project):
    db = project.db
    contracted(project, "select sum(amount) as total, customer from raw.orders group by 2", CUSTOMER, TOTAL)
    project.run()
    schema = db.value("SELECT kept.schema_of('totals')")
    assert schema == "customer text NOT NULL, total bigint NOT NULL, PRIMARY KEY (customer)"
    made = project.relations()

    wider = TOTALS.replace(" from", ', count(*) as "Orders" from')
    contracted(project, wider, CUSTOMER, ORDERS, TOTAL)
    project.run()
    assert project.rows("totals") == [("a", 30, 2), ("b", 5, 1)]
    for sql, columns, error in (
        (wider, [CUSTOMER, TOTAL], "In the contract: customer, total"),
        (wider, [CUSTOMER, TOTAL | {"data_type": "date"}, ORDERS], "date"),
        (wider, [CUSTOMER, TOTAL | {"data_type": "numeric"}, ORDERS], "bigint in the view, but numeric in the model"),
        (TOTALS, [CUSTOMER, TOTAL], "--full-refresh"),
    ):
        contracted(project, sql, *columns)
        assert error in project.errors()
    assert project.relations() == made


def test_a_full_refresh_leaves_no_dependent_missing(project):
    db = project.db
    project.model("totals", TOTALS)
    project.model("top", TOP, indexes=[{"columns": ["total"]}], grants={"select": ["reader"]})
    project.model("names", "select customer from {{ ref('top') }}", "view")
    project.run()
    db.execute("""CREATE VIEW safe WITH (security_barrier) AS TABLE top; COMMENT ON COLUMN safe.total IS 'kept';
                  GRANT SELECT ON totals TO auditor; CREATE TABLE copy (customer text, total numeric);
                  CALL kept.create_sink('copy', 'totals', 'copy')""")
    names = set(project.relations())

    project.model("totals", TOTALS.replace("sum(amount)", "sum(amount * 1.5)"))
    assert project.run("run -s totals --full-refresh")["totals"] == "REBUILT"
    db.execute("INSERT INTO raw.orders VALUES (4, 'b', 5)")
    assert set(project.relations()) == names
    assert project.rows("safe") == project.rows("copy") == [("a", 45), ("b", 15)]
    assert may_read(project, "reader", "top") and may_read(project, "auditor", "totals")
    assert db.execute("SELECT reloptions, col_description(oid, 2) FROM pg_class WHERE relname = 'safe'") == [
        (["security_barrier=true"], "kept")
    ]
    assert db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'top'") == 2

    project.model("totals", TOTALS.replace("as total", "as spent"))
    project.model("top", TOP.replace("total from", "spent as total from").replace("total >", "spent >"))
    db.execute("CALL kept.drop_sink('copy')")
    made = project.relations()
    assert "shop.top is built on" in project.errors("run -s totals --full-refresh") and project.relations() == made
    project.run("run --full-refresh")
    assert set(project.relations()) == names and project.rows("safe") == [("a", 30)]


def test_options_indexes_grants_hooks_and_docs(project):
    db = project.db
    db.execute("CREATE TABLE raw.log (n serial, hook text)")
    described = {"description": "Each customer's total", "columns": [{"name": "total", "description": "In cents"}]}
    hooks = {f"{when}_hook": f"insert into raw.log (hook) values ('{when}')" for when in ("pre", "post")}
    project.model("totals", TOTALS, properties=described, persist_docs={"relation": True, "columns": True}, **hooks,
                  meta={"kept": {"maintain": "immediate", "history": "1 hour", "require_incremental": True}},
                  indexes=[{"columns": ["total"]}, {"columns": ["customer"], "type": "hash"}],
                  grants={"select": ["reader", "public"]})
    project.run()
    assert db.column("SELECT hook FROM raw.log ORDER BY n") == ["pre", "post"]
    comments = db.execute("SELECT obj_description(oid), col_description(oid, 2) FROM pg_class WHERE relname = 'totals'")
    assert comments == [("Each customer's total", "In cents")]
    assert db.status("totals", "maintain") == "immediate" and "kept.history" in db.status("totals", "options")
    db.execute("CREATE INDEX own ON totals (customer, total)")
    made, indexes = project.relations(), db.execute(INDEXES)
    assert len(indexes) == 4 and may_read(project, "reader", "totals")

    project.model("totals", TOTALS, indexes=[{"columns": ["total"]}], grants={"select": ["auditor"]},
                  meta={"kept": {"maintain": "manual", "partition_by": ["customer"]}})
    project.run()
    assert set(db.status("totals", "options")) == {"kept.maintain", "kept.partition_by", "kept.settings"}
    assert db.execute(INDEXES) == [index for index in indexes if "USING hash" not in index[1]]
    assert may_read(project, "auditor", "totals") and not may_read(project, "reader", "totals")
    db.execute("DELETE FROM raw.orders WHERE id = 1")
    assert project.run()["totals"] == "REFRESHED"
    assert project.relations() == made and project.rows("totals") == [("a", 20), ("b", 5)]


def test_tests_see_fresh_rows(project):
    project.model("totals", TOTALS, meta={"kept": {"max_lag": "1 hour"}})
    project.write("tests/no_debt.sql", "select * from {{ ref('totals') }} where total < 0")
    project.model("top", TOP, "view")
    given = {"input": "ref('totals')", "rows": [{"total": 10}, {"total": 11}]}
    unit_test = {"name": "large", "model": "top", "given": [given], "expect": {"rows": [{"total": 11}]}}
    project.write("models/unit.yml", {"unit_tests": [unit_test]})
    assert {"large", "no_debt"} < set(project.run("build"))
    project.db.execute("INSERT INTO raw.orders VALUES (4, 'c', -1)")
    assert "Got 1 result" in project.errors("test")


def test_upstream_models_take_no_kept_view_with_them(project):
    db = project.db
    staged = "select id, customer, amount from raw.orders"
    joined = """select o.customer, sum(o.amount * r.rate) as total
                from {{ ref('staged') }} o join {{ ref('rated') }} r using (customer) group by 1"""
    project.write("seeds/rates.csv", "customer,rate\na,1\nb,2\n")
    project.model("staged", staged, "view", grants={"select": ["reader"]})
    project.model("rated", "select * from {{ ref('rates') }}", "table")
    project.model("totals", joined)
    project.model("seeded", "select * from {{ ref('rates') }}")
    project.model("top", TOP, "view")
    project.run("build")
    made = project.relations()

    project.model("staged", staged, "view")
    project.run("run -s staged")
    assert project.relations() == made and db.status("totals", "recomputes") == 0
    assert not may_read(project, "reader", "staged")

    project.model("staged", "select customer, amount * 2 as amount from raw.orders", "view")
    project.write("seeds/rates.csv", "customer,rate\na,1\nb,3\n")
    project.run("build --exclude totals")
    db.execute("INSERT INTO raw.orders VALUES (4, 'b', 1)")
    assert project.rows("top") == [("a", 60), ("b", 36)] and set(project.relations()) == set(made)

    project.model("staged", "select customer, amount as cents from raw.orders", "view")
    project.model("totals", joined.replace("amount", "cents"))
    assert "shop.totals is built on" in project.errors("run -s staged")
    assert "shop.seeded" in project.errors("seed --full-refresh")
    project.run("build --full-refresh")
    assert project.rows("top") == [("a", 30), ("b", 18)] and set(project.relations()) == set(made)
    assert all(project.relations()[name] == made[name] for name in ("totals", "seeded"))


def test_an_incremental_model_changes_a_columns_type(project):
    def load(name, amount):
        sql = f"select id, customer::{name}, amount::{amount} from raw.orders"
        project.model("loaded", sql, "incremental", unique_key="id", on_schema_change="sync_all_columns")

    load("varchar(5)", "int")
    project.model("totals", TOTALS.replace("raw.orders", "{{ ref('loaded') }}"))
    project.run()
    made = project.relations()
    project.db.execute("INSERT INTO raw.orders VALUES (4, 'customer', 1)")
    load("varchar(9)", "int")
    project.run("run -s loaded")
    load("varchar(9)", "bigint")
    assert 'CASCADE would drop materialized view "totals"' in project.errors("run -s loaded")
    project.write("macros/types.sql", """{% macro alter_column_type(relation, column_name, new_column_type) %}
        {{ return(pg_kept.alter_column_type(relation, column_name, new_column_type)) }}{% endmacro %}""")
    project.run("run -s loaded")
    assert project.relations() == made and project.rows("totals") == [("a", 30), ("b", 5), ("customer", 1)]
    assert project.db.value("SELECT DISTINCT pg_typeof(total)::text FROM totals") == "numeric"


def test_an_ordinary_materialized_view_is_not_rebuilt_under_a_kept_one(project):
    project.model("top", TOP, meta={"kept": {"maintain": "manual"}})
    for kind, command in ("view", "run -s totals"), ("kept_view", "run -s totals --full-refresh"):
        project.model("totals", TOTALS, kind)
        project.run()
        made = project.relations()
        project.model("totals", TOTALS, "materialized_view")
        assert "would drop the kept views" in str(project.invoke(command).exception)
        assert project.relations() == made
    project.run()
    assert project.relations() == made and project.db.column("SELECT matview::text FROM kept.views") == ["top"]


def test_a_model_changes_its_materialization(project):
    project.model("top", TOP, "view")
    for kind in ("materialized_view", "kept_view", "table", "kept_view"):
        project.model("totals", TOTALS, kind)
        project.run("run" if kind == "materialized_view" else "run -s totals")
        assert set(project.relations()) == {"top", "totals"} and project.rows("top") == [("a", 30)]
        assert project.db.value("SELECT count(*) FROM kept.views") == (kind == "kept_view")
