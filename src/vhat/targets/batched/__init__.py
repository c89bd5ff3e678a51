"""Returns for (time, batch) arrays, laid out for vector instructions. `vhat.returns` is their public face."""
