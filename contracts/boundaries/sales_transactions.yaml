# What the central team promises to everyone who reads copper.sales_transactions.
sales_transactions_contract:
  version: 1.0.0
  producer: central-data-team
  consumers: [finance-domain-team, sales-domain-team]
  dataset:
    name: copper.sales_transactions
  tolerance: "1%"
  schema:
    - field: transaction_id
      description: Stays the same when a sale is restated.
      type: string
      primary_key: true
      pattern: "T[0-9]{8}"
    - {field: business_unit, type: string, nullable: false, allowed_values: [NA, EU, APAC]}
    - field: amount
      description: In the sale's own currency, before tax.
      type: decimal(18,2)
      nullable: false
      min: 0
      classification: confidential
    - {field: currency, type: string, nullable: false, pattern: "[A-Z]{3}"}
    - {field: transaction_date, type: date, nullable: false}
    - {field: recognition_policy, type: string, nullable: false, allowed_values: [ASC606, IFRS15]}
    - {field: customer_email, type: string, classification: pii}
    - {field: card_number, type: string, classification: restricted}
    - {field: updated_at, type: timestamp, nullable: false, description: When this version of the sale was booked.}
