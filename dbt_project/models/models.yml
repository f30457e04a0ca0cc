# Copper has checked its fields already. These tests cover only what the domain's own SQL could get wrong.
version: 2

models:
  - name: sales_deals
    description: One row per sale, in its latest version, with the customer's segment.
    columns:
      - name: transaction_id
        description: The join to customers must not repeat a sale.
        data_tests: [unique]
      - name: segment
        description: The segment in the CRM, or `unregistered` for a buyer who is not there.
        data_tests:
          - accepted_values:
              arguments: {values: [standard, key_account, unregistered]}

  - name: sales_by_segment
    description: One row per month, business unit, segment and currency.
    columns:
      - name: buyers
        config:
          meta: {classification: internal, reason: A count tells nothing of any one buyer.}
      - name: bookings
        description: In the sales' own currency, before tax.

  - name: sales_accounts
    description: One row per registered customer and currency.
