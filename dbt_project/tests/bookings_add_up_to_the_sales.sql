{{ config(meta={'dagster': {'ref': {'name': 'sales_by_segment'}}}) }}

with both_sides as (
    select currency, bookings as amount from {{ ref('sales_by_segment') }}
    union all
    select currency, -amount from {{ source('copper', 'sales_transactions') }}
)

select currency from both_sides group by currency having sum(amount) != 0
