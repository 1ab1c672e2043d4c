"""Turn a user's images into frozen features, and read labelled sets of them."""
