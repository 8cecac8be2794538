"""Adapters: the only place that knows autoreset, action scaling, dtypes and masks."""
