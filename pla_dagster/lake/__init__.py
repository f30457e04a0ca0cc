"""Engine sessions, Delta reads and writes, the commit record, the ledger and locks."""
