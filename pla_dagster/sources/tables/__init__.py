"""Tables of databases, warehouses and other lakes."""
