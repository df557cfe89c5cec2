"""A writer for each format, staging, resumable jobs and the saved model."""
