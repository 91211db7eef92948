"""Which mistake, rule or runtime explains an observed output."""
