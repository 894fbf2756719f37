"""The stages that a report passes through, and the worker that runs them."""
