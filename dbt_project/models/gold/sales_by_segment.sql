select
    month,
    business_unit,
    segment,
    currency,
    count(*) as deals,
    count(distinct customer_email) as buyers,
    sum(amount) as bookings
from {{ ref('sales_deals') }}
group by month, business_unit, segment, currency
