"""The public functions: where what is learnt meets how it is run."""
