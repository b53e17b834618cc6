"""The price book: what tokens cost at list price, by model, date and tier."""
