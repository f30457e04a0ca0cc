"""Assets, checks, jobs, schedules and sensors. The only importer of Dagster."""
