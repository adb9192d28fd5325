from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models

SPENDING = """
    CREATE MATERIALIZED VIEW spending
    WITH (kept.schema = 'customer_id int8 PRIMARY KEY, name text NOT NULL, total numeric NOT NULL',
          kept.history = '1 hour', kept.notify = 'spending') AS
    SELECT c.id, c.name, sum(o.amount - coalesce(o.voucher, 0))
    FROM shop_customer c JOIN shop_order o ON o.customer_id = c.id GROUP BY c.id, c.name
"""
LARGE_ORDERS = """
    CREATE MATERIALIZED VIEW large_orders WITH (kept.maintain = 'immediate') AS
    SELECT id, customer_id, amount FROM shop_order WHERE amount >= 1000
"""
BEST = """
    CREATE MATERIALIZED VIEW best_customers WITH (kept.maintain = 'async') AS
    SELECT name, total FROM spending ORDER BY total DESC, name LIMIT 3
"""


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_tables")]
    operations = [
        CreateExtension("pg_kept"),
        migrations.RunSQL(SPENDING, "DROP MATERIALIZED VIEW spending"),
        migrations.RunSQL(LARGE_ORDERS, "DROP MATERIALIZED VIEW large_orders"),
        migrations.RunSQL(BEST, "DROP MATERIALIZED VIEW best_customers"),
        migrations.CreateModel("Spending", [
            ("customer_id", models.BigIntegerField(primary_key=True)),
        ], {"managed": False, "db_table": "spending"}),
    ]
