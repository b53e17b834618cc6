"""`outlay demo`: the whole product on bundled, illustrative examples."""
