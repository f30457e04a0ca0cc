-- Both e-mail columns hold the same keyed hash, so they join without anyone seeing an address.
select
    sale.transaction_id,
    sale.transaction_date,
    trunc(sale.transaction_date, 'month') as month,
    sale.business_unit,
    sale.currency,
    sale.amount,
    sale.customer_email,
    customer.customer_id,
    coalesce(customer.segment, 'unregistered') as segment
from {{ source('copper', 'sales_transactions') }} as sale
left join {{ source('copper', 'customers') }} as customer on customer.email = sale.customer_email
