class WidenOrders < ActiveRecord::Migration[6.1]
  def up
    change_column :orders, :customer, :string, limit: 100
    change_column :orders, :cents, :bigint
  end
end
