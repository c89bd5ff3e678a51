"""Values as the fixed point of averages over all the data, which MC and batch TD share."""
