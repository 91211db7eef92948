"""The real runtimes as records of rules, and why two records disagree."""
