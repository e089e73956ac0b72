"""S3, Google Cloud Storage and Azure: objects as sources, and as the place of results and models."""
