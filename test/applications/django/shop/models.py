from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=100, unique=True)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    cents = models.BigIntegerField()
    refunded = models.BooleanField(default=False)


class Spending(models.Model):
    customer_id = models.BigIntegerField(primary_key=True)
    name = models.TextField()
    total = models.DecimalField(max_digits=30, decimal_places=0)
    refunds = models.BigIntegerField()

    class Meta:
        managed = False
        db_table = "spending"
