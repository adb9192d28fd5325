class CreateSpending < ActiveRecord::Migration[6.1]
  def change
    create_table :orders do |t|
      t.string :customer, limit: 20, null: false
      t.integer :cents, null: false
    end
    enable_extension "pg_kept"
    up_only do
      execute <<~SQL
        CREATE MATERIALIZED VIEW spendings WITH (kept.schema = 'customer text PRIMARY KEY, total numeric NOT NULL') AS
        SELECT customer, sum(cents) FROM orders GROUP BY customer
      SQL
    end
  end
end
