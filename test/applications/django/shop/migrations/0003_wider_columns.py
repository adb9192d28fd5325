from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_views")]
    operations = [
        migrations.AlterField("Customer", "name", models.CharField(max_length=100, unique=True)),
        migrations.AlterField("Customer", "id", models.BigAutoField(auto_created=True, primary_key=True,
                                                                    serialize=False, verbose_name="ID")),
        migrations.AlterField("Order", "id", models.BigAutoField(auto_created=True, primary_key=True,
                                                                 serialize=False, verbose_name="ID")),
        migrations.AlterField("Order", "amount", models.BigIntegerField()),
        migrations.RenameField("Order", "amount", "cents"),
    ]
