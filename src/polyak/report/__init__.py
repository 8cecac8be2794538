"""Run folders compared in one page. It reads only their records and logs, and needs no JAX."""
