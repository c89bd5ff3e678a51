"""A page that replays traces. Python works out every number and place, and the page's script only shows them."""
