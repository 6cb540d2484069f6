"""A job's files: what goes into its guest, and what is kept when the guest is gone."""
