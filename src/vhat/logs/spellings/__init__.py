"""Labels, dates, times and zones as people write them."""
