import psycopg2
from django.db import InternalError, connection
from django.test import TestCase, TransactionTestCase

from .live import follow
from .models import Customer, Order, Spending


class SpendingTest(TestCase):
    def setUp(self):
        connection.cursor().execute("SET LOCAL kept.exact_reads = on")

    def test_orders_add_up(self):
        ada = Customer.objects.create(name="Ada")
        Order.objects.bulk_create([Order(customer=ada, cents=10), Order(customer=ada, cents=20, refunded=True)])
        self.assertEqual(Spending.objects.values_list("total", "refunds").get(pk=ada.pk), (30, 1))

    def test_a_deleted_customer_leaves(self):
        for name in ("Ada", "Bo"):
            Order.objects.create(customer=Customer.objects.create(name=name), cents=5)
        Customer.objects.get(name="Ada").delete()
        self.assertEqual([row.name for row in Spending.objects.all()], ["Bo"])

    def test_a_field_that_a_view_reads_is_not_removed(self):
        with self.assertRaisesMessage(InternalError, "CASCADE would drop"), connection.schema_editor() as editor:
            editor.remove_field(Order, Order._meta.get_field("cents"))


class CommittedTest(TransactionTestCase):
    def setUp(self):
        connection.cursor().execute("CALL kept.sync()")  # the last test's tables were emptied
        self.order = Order.objects.create(customer=Customer.objects.create(name="Ada"), cents=10)
        connection.cursor().execute("CALL kept.sync()")

    def test_the_stored_rows_follow(self):
        self.assertEqual(list(Spending.objects.values_list("name", "total")), [("Ada", 10)])

    def test_a_follower_gets_each_change(self):
        listener = psycopg2.connect(**connection.get_connection_params())
        self.addCleanup(listener.close)
        listener.autocommit = True
        totals = follow(listener)
        ada = self.order.customer_id
        self.assertEqual(next(totals), {ada: 10})
        Order.objects.update(cents=15)
        self.assertEqual(next(totals), {ada: 15})
        connection.cursor().execute("ALTER MATERIALIZED VIEW spending RESET (kept.history)")
        connection.cursor().execute("ALTER MATERIALIZED VIEW spending SET (kept.history = '1 hour')")
        bo = Order.objects.create(customer=Customer.objects.create(name="Bo"), cents=3).customer_id
        connection.cursor().execute("CALL kept.sync()")
        self.assertEqual(next(totals), {ada: 15, bo: 3})
