# What Rails does for a test run, with Active Record alone: it migrates one database, loads that one's structure
# into another, and runs each test there in a transaction. libpq's variables name the server.
require "active_record"
require "active_record/fixtures"
require "minitest/autorun"
require "tempfile"

ActiveRecord::Migration.verbose = false
ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV.fetch("PGDATABASE"))
ActiveRecord::MigrationContext.new("#{__dir__}/migrate", ActiveRecord::SchemaMigration).migrate

Tempfile.create do |structure|
  tasks = ActiveRecord::Tasks::DatabaseTasks
  test = { adapter: "postgresql", database: "shop_test", variables: { "kept.exact_reads" => "on" } }
  tasks.structure_dump({ adapter: "postgresql", database: ENV.fetch("PGDATABASE") }, structure.path)
  tasks.create(test)
  tasks.structure_load(test, structure.path)
  ActiveRecord::Base.establish_connection(test)
end

class Order < ActiveRecord::Base
end

class Spending < ActiveRecord::Base
  self.primary_key = :customer

  def readonly? = true
end

class SpendingTest < ActiveSupport::TestCase
  include ActiveRecord::TestFixtures
  self.fixture_path = "#{__dir__}/fixtures"
  fixtures :orders

  test "orders add up" do
    Order.create!(customer: "Ada", cents: 2**40)
    assert_equal 2**40 + 10, Spending.find("Ada").total
  end

  test "a customer with no orders leaves" do
    orders(:first).destroy
    assert_empty Spending.all
  end
end
