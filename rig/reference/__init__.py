"""The pages of docs/reference. Each module here has a `render()` that gives one of them."""
