"""Episodes from models and from Gymnasium environments."""
