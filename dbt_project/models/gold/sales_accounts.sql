select
    customer_id,
    segment,
    currency,
    count(*) as deals,
    sum(amount) as bookings,
    min(transaction_date) as first_deal_on,
    max(transaction_date) as last_deal_on
from {{ ref('sales_deals') }}
where customer_id is not null
group by customer_id, segment, currency
