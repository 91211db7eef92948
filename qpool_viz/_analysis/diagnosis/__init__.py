"""Which slip, rule or runtime explains an observed output."""
