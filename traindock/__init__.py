"""A self-hosted training job server: POST a job, stream its metrics, get a model."""
