"""The catalog for data stewards: a static site, made from the contracts and the commit records."""
