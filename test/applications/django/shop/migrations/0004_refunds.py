from django.db import migrations, models

SPENDING = """CALL kept.execute($$
    CREATE OR REPLACE MATERIALIZED VIEW spending
        (customer_id int8 PRIMARY KEY, name text NOT NULL, total numeric NOT NULL, refunds int8 NOT NULL)
    WITH (add_columns) AS
    SELECT c.id, c.name, sum(o.cents), count(*) FILTER (WHERE o.refunded)
    FROM shop_customer c JOIN shop_order o ON o.customer_id = c.id GROUP BY c.id, c.name
$$)"""


class Migration(migrations.Migration):
    dependencies = [("shop", "0003_wider_columns")]
    operations = [
        migrations.AddField("Order", "refunded", models.BooleanField(default=False)),
        migrations.RunSQL(SPENDING),
        migrations.RemoveField("Order", "voucher"),
    ]
