environments:
  prd:
    allow:
      formats: [postgres, cloud-spanner, bigquery, delta, parquet, csv, json]
      paths: ["gs://example-landing-{env}/{domain}/**"]

naming:
  columns: {pattern: "[a-z][a-z0-9_]*", example: order_date}
