"""A model behind the interface of another library, which is an optional extra."""
