"""Users' own functions: loading, calling, digesting and shipping them."""
