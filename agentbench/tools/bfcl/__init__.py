"""The tools of BFCL's multi-turn categories, run from the user's copy of `bfcl_eval`."""
