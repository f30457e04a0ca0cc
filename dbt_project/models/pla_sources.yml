# Written by `pla dbt sources` from the contracts. Do not edit it.
version: 2
sources:
- name: copper
  description: The current rows of one PASSED run, without the deleted ones. They need no tests.
  tables:
  - name: sales_transactions
    identifier: sales_transactions__current
    description: Sales of all business units. A file arrives each month, and may restate earlier sales.
    columns:
    - name: transaction_id
      data_type: string
      description: Stays the same when a sale is restated.
      config:
        meta:
          classification: internal
    - name: business_unit
      data_type: string
      description: The code of a business unit.
      config:
        meta:
          classification: internal
    - name: amount
      data_type: decimal(18,2)
      description: In the sale's own currency, before tax.
      config:
        meta:
          classification: confidential
    - name: currency
      data_type: string
      description: An ISO 4217 code.
      config:
        meta:
          classification: internal
    - name: transaction_date
      data_type: date
      config:
        meta:
          classification: internal
    - name: recognition_policy
      data_type: string
      description: The accounting standard under which revenue is recognised.
      config:
        meta:
          classification: internal
    - name: customer_email
      data_type: string
      description: A customer's e-mail address.
      config:
        meta:
          classification: pii
    - name: updated_at
      data_type: timestamp
      description: When this version of the sale was booked.
      config:
        meta:
          classification: internal
  - name: customers
    identifier: customers__current
    description: Customers, from the CRM's change feed. Each row is an insert, an update or a delete.
    columns:
    - name: customer_id
      data_type: int
      config:
        meta:
          classification: internal
    - name: email
      data_type: string
      description: A customer's e-mail address.
      config:
        meta:
          classification: pii
    - name: segment
      data_type: string
      config:
        meta:
          classification: internal
    - name: changed_at
      data_type: timestamp
      config:
        meta:
          classification: internal
    - name: operation
      data_type: string
      config:
        meta:
          classification: internal
